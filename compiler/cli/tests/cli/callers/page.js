// Launches the exported WGSL as a web page would, and compares the results with plain JavaScript.

import { Kernels } from "./export/tilekiln.js";

const ARRAYS = { f32: Float32Array, i32: Int32Array, bool: Uint8Array };
const range = (length) => [...Array(length).keys()];
const seeded = (length) => range(length).map((at) => (((at * 7919) % 201) - 100) / 128);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const softmax = (row) => row.map((value) => Math.exp(value) / sum(row.map(Math.exp)));

function check(what, truth) {
  if (!truth) throw new Error(what);
}

async function checkRung(features) {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice({ requiredFeatures: features });
  const kernels = await Kernels.load(device, "export/kernels.wgsl.json"), { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const tensor = (dtype, shape, values = range(shape.reduce((a, b) => a * b, 1))) => {
    const array = ARRAYS[dtype].from(values), size = Math.ceil(array.byteLength / 4) * 4;
    const buffer = device.createBuffer({ size, usage: STORAGE | COPY_SRC, mappedAtCreation: true });
    new ARRAYS[dtype](buffer.getMappedRange()).set(array);
    buffer.unmap();
    return { buffer, dtype, shape };
  };
  const compare = async (what, { buffer, dtype }, expected, tolerance = 0) => {
    const copy = device.createBuffer({ size: buffer.size, usage: COPY_DST | MAP_READ }), encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(buffer, 0, copy, 0, buffer.size);
    device.queue.submit([encoder.finish()]);
    await copy.mapAsync(GPUMapMode.READ);
    const found = new ARRAYS[dtype](copy.getMappedRange());
    expected.forEach((value, at) => check(`${what}[${at}] is ${found[at]}, not ${value}`, Math.abs(found[at] - value) <= tolerance * Math.abs(value)));
  };
  const refused = async (name, args, text) => {
    const message = await kernels.launch(name, args).then(() => "nothing", (error) => error.message);
    check(`${message} is not ${text}`, message.includes(text));
  };

  const values = seeded(8000), x = tensor("f32", [8000], values), y = tensor("f32", [8000]);
  const rows = (count, length, at) => range(count).flatMap((row) => softmax(range(length).map((column) => values[at(row, column)])));
  const chosen = await kernels.launch("softmax", { x: { ...x, shape: [5, 64] }, y: { ...y, shape: [5, 64] } });
  await compare("softmax", y, rows(5, 64, (row, column) => 64 * row + column), 1e-4);
  const turned = { x: { ...x, shape: [7, 33], strides: [1, 7], offset: 101 }, y: { ...y, shape: [7, 33] } };
  check("strides take the general variant", (await kernels.launch("softmax", turned)).endsWith("/any"));
  await compare("strided softmax", y, rows(7, 33, (row, column) => 101 + row + 7 * column), 1e-4);
  const measured = await kernels.launch("softmax", { x: { ...x, shape: [50, 64] }, y: { ...y, shape: [50, 64] } });
  check("a measurement counts", measured.endsWith("/any") && !chosen.endsWith("/any"));
  if (features.length) return chosen.split("/")[0];

  const [m, k, n] = [19, 5, 11], part = (shape, offset) => ({ ...x, shape, offset });
  await kernels.launch("classify", { x: part([m, k], 0), w: part([k, n], 200), bias: part([n], 300), y: { ...y, shape: [m, n] } });
  const score = (i, j) => sum(range(k).map((l) => values[i * k + l] * values[200 + l * n + j])) + values[300 + j];
  await compare("classify", y, range(m).flatMap((i) => softmax(range(n).map((j) => score(i, j)))), 1e-4);
  await kernels.launch("scale", { x, factor: -2.5, y });
  await compare("scale", y, values.map((value) => value * -2.5));
  await kernels.launch("lower", { x: part([10, 10], 0), y: { ...y, shape: [5] } });
  await compare("lower", y, range(5).map((i) => sum(values.slice(10 * i, 11 * i))));
  const pairs = tensor("i32", [1, 2, 4]), seen = tensor("bool", [6]);
  await kernels.launch("turn", { x: tensor("i32", [1, 4, 2]), negate: true, int: -1, y: pairs });
  await compare("turn", pairs, [1, -1, -3, -5, 0, -2, -4, -6]);
  await kernels.launch("occurs", { keys: tensor("i32", [3], [4, 1, 4]), seen });
  await compare("occurs", seen, [0, 1, 0, 0, 1, 0]);

  await refused("occurs", { keys: tensor("i32", [1], [-1]), seen }, 'a "key" is <negative>');
  await refused("scale", { x, y }, "`factor` must be f32");
  await refused("scale", { x: pairs, factor: 1, y }, "`x` must be f32[N] or f16[N]");
  await refused("scale", { x, factor: 1, y: { ...y, shape: [7] } }, "`y` has shape [7], but must be f32[N], where N = 8000");
  await refused("scale", { x: { ...x, offset: 1 }, factor: 1, y }, "`x` does not fit its buffer");
  await refused("scale", { x, factor: 1, y: x }, "`y` is written to, but shares its buffer");
  await refused("scale", { x, factor: 1, y: { ...y, strides: [0] } }, "`y` is written to, but overlaps itself");
  return chosen.split("/")[0];
}

export default async () => [await checkRung([]), await checkRung(["subgroups"])];
