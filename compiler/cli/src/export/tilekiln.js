// Launches the kernels that `tilekiln export wgsl` wrote, with nothing but WebGPU.
//
//   const kernels = await Kernels.load(device, "kernels.wgsl.json");
//   await kernels.launch("softmax", { x: { buffer: a, dtype: "f32", shape: [2, 3] }, y: { buffer: b, ... } });
//
// A tensor may add `strides` and an `offset`, in elements. Its buffer has the usage STORAGE, and a multiple of 4 bytes.
// A scalar is a number, a BigInt or a boolean. One of bf16 or fp8 is `{ bits }`.

const FEATURES = { subgroups: "subgroups", f16: "shader-f16" };
const SETTERS = {
  bool: "Uint8",
  i8: "Int8",
  u8: "Uint8",
  i16: "Int16",
  u16: "Uint16",
  i32: "Int32",
  u32: "Uint32",
  i64: "BigInt64",
  u64: "BigUint64",
  f16: "Float16",
  f32: "Float32",
  f64: "Float64",
};
const OPERATIONS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => (b > 0 && a % b === 0 ? a / b : NaN),
  div_floor: (a, b) => (b > 0 ? Math.floor(a / b) : NaN),
  div_ceil: (a, b) => (b > 0 ? Math.ceil(a / b) : NaN),
  min: Math.min,
  max: Math.max,
};

const bytesOf = (dtype) => (dtype === "bool" ? 1 : parseInt(dtype.match(/\d+/)[0]) / 8);
const roundUp = (bytes, unit) => Math.ceil(Math.max(bytes, 1) / unit) * unit;
const isCount = (value) => Number.isSafeInteger(value) && value >= 0;

/** The value of a size, or NaN if it has none. */
function evaluate(size, dims) {
  if (!Array.isArray(size)) return typeof size === "string" ? dims.get(size) : size;
  return OPERATIONS[size[0]](evaluate(size[1], dims), evaluate(size[2], dims));
}

function passes({ kind, size, other }, dims) {
  const value = evaluate(size, dims);
  return kind === "equals"
    ? value === evaluate(other, dims)
    : kind === "fits_i32"
      ? (value | 0) === value
      : !isNaN(value);
}

/** A tensor with every stride, its first byte, and the bytes from there to the end of its furthest element. */
function view(name, { buffer, dtype, shape, strides, offset = 0 }) {
  strides ??= shape.map((_, axis) => shape.slice(axis + 1).reduce((a, b) => a * b, 1));
  if (strides.length !== shape.length || ![offset, ...shape, ...strides].every(isCount)) {
    throw new Error(`the shape, strides and offset of \`${name}\` must be whole numbers, with a stride for each axis`);
  }
  const unit = bytesOf(dtype);
  const furthest = shape.reduce((sum, extent, axis) => sum + (extent - 1) * strides[axis], 0);
  const reach = shape.includes(0) ? 0 : (furthest + 1) * unit;
  strides = strides.map((stride, axis) => (shape[axis] > 1 ? stride : 1));
  return { buffer, shape, strides, unit, start: reach ? offset * unit : 0, reach };
}

function overlapsItself({ shape, strides, reach }) {
  const steps = shape.map((extent, axis) => [strides[axis], extent]).filter(([, extent]) => extent > 1);
  let furthest = 0;
  return (
    reach > 0 &&
    steps
      .sort((a, b) => a[0] - b[0])
      .some(([stride, extent]) => {
        const overlaps = stride <= furthest;
        furthest += stride * (extent - 1);
        return overlaps;
      })
  );
}

function suits(param, given) {
  if (param.kind === "flag") return given === param.value;
  if (param.kind === "scalar") return ["number", "bigint", "boolean"].includes(typeof (given?.bits ?? given));
  const fits = (size, axis) => typeof size !== "number" || size === given.shape[axis];
  return given?.dtype === param.dtype && given.shape?.length === param.shape.length && param.shape.every(fits);
}

/** Finds the instance, and checks the arguments. */
function admit(kernel, args) {
  const faults = kernel.instances.map(({ params }) => params.findIndex((param) => !suits(param, args[param.name])));
  const instance = kernel.instances[faults.indexOf(-1)];
  const spell = ({ kind, dtype, shape, value }) =>
    kind === "flag" ? value : shape ? `${dtype}${JSON.stringify(shape).replaceAll('"', "")}` : dtype;
  if (!instance) {
    const at = Math.max(...faults);
    const wanted = kernel.instances.filter((_, number) => faults[number] === at).map(({ params }) => params[at]);
    throw new Error(`\`${wanted[0].name}\` must be ${[...new Set(wanted.map(spell))].join(" or ")}`);
  }
  const params = instance.params.filter(({ kind }) => kind === "tensor");
  const tensors = new Map(params.map(({ name }) => [name, view(name, args[name])]));
  const dims = new Map();
  for (const { name, shape } of params) {
    shape.forEach((size, axis) => typeof size !== "string" || dims.has(size) || dims.set(size, args[name].shape[axis]));
  }
  const where = `where ${[...dims].map(([name, size]) => `${name} = ${size}`).join(", ")}`;
  for (const param of params) {
    const { name, shape, access } = param,
      own = tensors.get(name);
    if (shape.some((size, axis) => evaluate(size, dims) !== own.shape[axis])) {
      throw new Error(`\`${name}\` has shape [${own.shape}], but must be ${spell(param)}, ${where}`);
    }
    if (!(roundUp(own.start + own.reach, 4) <= own.buffer?.size))
      throw new Error(`\`${name}\` does not fit its buffer`);
    const shares = params.some((other) => other !== param && tensors.get(other.name).buffer === own.buffer);
    if (access !== "read" && (shares || overlapsItself(own))) {
      throw new Error(`\`${name}\` is written to, but ${shares ? "shares its buffer" : "overlaps itself"}`);
    }
  }
  const broken = instance.checks.find((check) => !passes(check, dims));
  if (broken) throw new Error(`${broken.origin}: the sizes do not fit, ${where}`);
  return { instance, tensors, dims };
}

function holds(guard, tensors, dims, device) {
  const own = tensors.get(guard.tensor);
  switch (guard.kind) {
    case "at_most":
      return evaluate(guard.size, dims) <= guard.value;
    case "multiple_of":
      return evaluate(guard.size, dims) % guard.value === 0;
    case "unit_stride":
      return own.strides[guard.axis] === 1 || own.reach === 0;
    case "near":
      return own.reach <= 2 ** 31;
    case "aligned": {
      const isEven = (extent, axis) => extent <= 1 || (own.strides[axis] * own.unit) % guard.bytes === 0;
      return own.start % guard.bytes === 0 && own.shape.slice(0, -1).every(isEven);
    }
    case "feature": {
      const isSpelled = guard.name !== "subgroups" || navigator.gpu.wgslLanguageFeatures.has("subgroup_id");
      return device.features.has(FEATURES[guard.name]) && isSpelled;
    }
    default:
      return false;
  }
}

/** The first rung that has an artifact for the call wins. Within it: the least measured time, and then the first. */
function select({ instance, tensors, dims }, device) {
  const { limits } = device,
    reasons = [];
  const classOf = (size) => (size <= 1 ? 0 : (size - 1).toString(2).length);
  const covers = ({ classes }) => Object.entries(classes).every(([dim, own]) => classOf(dims.get(dim)) === own);
  const isTooLarge = (grid) =>
    grid.threads > Math.min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX) ||
    grid.shared_bytes > limits.maxComputeWorkgroupStorageSize ||
    grid.words.some((word) => word.binding > limits.maxStorageBuffersPerShaderStage);
  let best;
  for (const artifact of instance.artifacts) {
    if (best && best.artifact.target !== artifact.target) break;
    const time = Math.min(...artifact.measured.filter(covers).map((row) => row.nanoseconds));
    if (time === Infinity && (artifact.tuned || artifact.named_variant !== null)) continue;
    if (!artifact.checks.every((check) => passes(check, dims))) continue;
    const all = new Map(tensors);
    for (const { name, dtype, shape } of artifact.temps) {
      all.set(name, view(name, { dtype, shape: shape.map((size) => Math.max(evaluate(size, dims), 0)) }));
    }
    const reason = artifact.guards.find((guard) => !holds(guard, all, dims, device))?.text;
    if (reason || artifact.grids.some(isTooLarge)) reasons.push(`${artifact.name} needs ${reason ?? "higher limits"}`);
    else if (!best || time < best.time) best = { artifact, time, tensors: all };
  }
  if (!best) throw new Error(`no artifact can run this launch: ${reasons.join("; ") || "none was exported"}`);
  return best;
}

function writeScalar(words, at, { name, dtype }, value) {
  if (value.bits !== undefined) return words.setBigUint64(at, BigInt(value.bits), true);
  const setter = words[`set${SETTERS[dtype]}`];
  if (!setter) throw new Error(`\`${name}\` is a ${dtype}, so pass it as { bits }`);
  setter.call(words, at, /^[iu]64/.test(dtype) ? BigInt(value) : Number(value), true);
  const kept = words[`get${SETTERS[dtype]}`](at, true);
  const fits = dtype.startsWith("f") || (kept == value && (dtype !== "bool" || kept <= 1));
  if (!fits) throw new Error(`\`${name}\` is a ${dtype}, which cannot hold ${value}`);
}

async function fetched(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`cannot fetch ${url}: ${response.status}`);
  return response.text();
}

export class Kernels {
  #pipelines = new Map();

  /** Reads a description. The shaders lie beside it, and each is fetched at its first launch. */
  static async load(device, url) {
    const base = new URL(url, location.href),
      description = JSON.parse(await fetched(base));
    if (description.format !== 1 || description.language !== "wgsl") throw new Error(`${url} is not WGSL in format 1`);
    return Object.assign(new Kernels(), { device, base, description });
  }

  /**
   * Checks the arguments, which go by name, picks an artifact and submits it. The result is the artifact's name.
   * A kernel with an assertion is waited for.
   */
  async launch(name, args) {
    const { kernels } = this.description,
      exact = kernels.filter(({ path }) => path === name);
    const found = exact.length ? exact : kernels.filter(({ path }) => path.endsWith(`::${name}`));
    if (found.length !== 1) throw new Error(`${found.length} kernels have the name \`${name}\``);
    const made = [];
    try {
      const call = admit(found[0], args),
        chosen = select(call, this.device);
      await this.#run(chosen, call.dims, args, made);
      return chosen.artifact.name;
    } catch (error) {
      throw new Error(`kernel \`${found[0].path}\`: ${error.message}`, { cause: error });
    } finally {
      made.forEach((buffer) => buffer.destroy());
    }
  }

  #pipeline(grid) {
    const make = async ({ device }) => {
      const entries = [{ binding: 0 }, ...grid.words.filter((word) => word.binding)].map(({ binding, access }) => {
        const type = binding === 0 ? "uniform" : access === "read" ? "read-only-storage" : "storage";
        return { binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } };
      });
      const layout = device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] });
      const module = device.createShaderModule({ code: await fetched(new URL(grid.file, this.base)) });
      return device.createComputePipelineAsync({ layout, compute: { module, entryPoint: grid.entry } });
    };
    if (!this.#pipelines.has(grid)) this.#pipelines.set(grid, make(this));
    return this.#pipelines.get(grid);
  }

  async #run({ artifact, tensors }, dims, args, made) {
    const { device } = this,
      { STORAGE, UNIFORM, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
    const pipelines = await Promise.all(artifact.grids.map((grid) => this.#pipeline(grid)));
    const allocate = (bytes, usage) => made[made.push(device.createBuffer({ size: roundUp(bytes, 16), usage })) - 1];
    let report, scopes;
    ["validation", "out-of-memory"].forEach((kind) => device.pushErrorScope(kind));
    try {
      // A new buffer holds zeros, which is all that a temp or the status asks for.
      for (const temps of Map.groupBy(artifact.temps, (temp) => temp.region).values()) {
        const views = temps.map(({ name }) => tensors.get(name));
        const buffer = allocate(Math.max(...views.map(({ reach }) => reach)), STORAGE);
        views.forEach((own) => (own.buffer = buffer));
      }
      const hasStatus = artifact.grids.some(({ words }) => words.some(({ kind }) => kind === "status"));
      const status = hasStatus && allocate(4, STORAGE | COPY_SRC);
      const encoder = device.createCommandEncoder(),
        pass = encoder.beginComputePass();
      artifact.grids.forEach((grid, number) => {
        const groups = evaluate(grid.workgroups, dims),
          most = device.limits.maxComputeWorkgroupsPerDimension;
        if (groups <= 0) return;
        const z = Math.ceil(groups / most ** 2),
          y = Math.ceil(groups / (most * z)),
          x = Math.ceil(groups / (y * z));
        if (!(x * y * z <= 2 ** 32)) throw new Error(`a grid of ${groups} workgroups is over the limit of 2^32`);
        const uniform = allocate(8 * grid.words.length, UNIFORM | COPY_DST);
        const entries = this.#arguments(grid, uniform, status, tensors, dims, args);
        pass.setPipeline(pipelines[number]);
        pass.setBindGroup(0, device.createBindGroup({ layout: pipelines[number].getBindGroupLayout(0), entries }));
        pass.dispatchWorkgroups(x, y, z);
      });
      pass.end();
      if (status) encoder.copyBufferToBuffer(status, 0, (report = allocate(4, MAP_READ | COPY_DST)), 0, 4);
      device.queue.submit([encoder.finish()]);
    } finally {
      scopes = Promise.all([device.popErrorScope(), device.popErrorScope()]);
    }
    const refusal = (await scopes).find(Boolean);
    if (refusal) throw new Error(refusal.message);
    await report?.mapAsync(GPUMapMode.READ);
    const failed = report && new Uint32Array(report.getMappedRange())[0];
    if (failed) throw new Error(artifact.assertions[failed - 1]);
  }

  /** Writes a grid's words to `uniform`, and returns its bindings. */
  #arguments(grid, uniform, status, tensors, dims, args) {
    const words = new DataView(new ArrayBuffer(uniform.size)),
      entries = [{ binding: 0, resource: { buffer: uniform } }];
    grid.words.forEach((word, number) => {
      const own = tensors.get(word.tensor),
        write = (value) => words.setBigInt64(8 * number, BigInt(value), true);
      if (word.kind === "address") {
        const lead = own.start % 256,
          size = Math.min(roundUp(lead + own.reach, 16), own.buffer.size - own.start + lead);
        entries.push({
          binding: word.binding,
          resource: { buffer: own.buffer, offset: own.start - lead, size: size - (size % 4) },
        });
        write(lead / own.unit);
      } else if (word.kind === "status") entries.push({ binding: word.binding, resource: { buffer: status } });
      else if (word.kind === "stride") write(own.strides[word.axis]);
      else if (word.kind === "size") write(evaluate(word.size, dims));
      else if (word.kind === "scalar") writeScalar(words, 8 * number, word, args[word.name]);
      else throw new Error(`this launcher does not know the word \`${word.kind}\``);
    });
    this.device.queue.writeBuffer(uniform, 0, words);
    return entries;
  }
}
