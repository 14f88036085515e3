// Runs the crate `checks` in the browser as it is, and then posing as a poorer or a failing one.

import init, * as checks from "./pkg/checks.js";

async function run(title, ...steps) {
  console.log(`# ${title}`);
  for (const step of steps) await step();
}

// Replaces a property while `work` runs.
async function posing(object, name, value, work) {
  const own = Object.getOwnPropertyDescriptor(object, name);
  Object.defineProperty(object, name, { value, configurable: true });
  await work();
  Object.defineProperty(object, name, own);
}

// The browser's latest device.
let device;
const { requestDevice } = GPUAdapter.prototype;
GPUAdapter.prototype.requestDevice = async function (descriptor) {
  return (device = await requestDevice.call(this, descriptor));
};

function spoilShaders() {
  const createShaderModule = device.createShaderModule.bind(device);
  device.createShaderModule = (descriptor) => createShaderModule({ ...descriptor, code: "spoilt" });
}

function inWorker() {
  const source = `import init, { products } from "${new URL("pkg/checks.js", location)}";
    console.log = (line) => postMessage(line);
    init().then(products).catch((error) => postMessage(String(error))).then(() => postMessage(null));`;
  const worker = new Worker(URL.createObjectURL(new Blob([source], { type: "text/javascript" })), { type: "module" });
  return new Promise((done, fail) => {
    worker.onmessage = ({ data }) => (data === null ? done() : console.log(data));
    worker.onerror = fail;
  });
}

await init();
await run("Values", checks.products, checks.reductions, checks.copies, checks.foreign);
await run("Refusals", checks.refusals);
await run("Assertions", checks.assertions);
await run("Printing", checks.printing);
await run("In a worker", inWorker);
await posing(GPU.prototype, "wgslLanguageFeatures", new Set(), () =>
  run("Without subgroup_id", checks.products, checks.reductions),
);
await run("A refused shader", () => checks.disturbed(spoilShaders));
await run("A lost device", () => checks.disturbed(() => device.destroy()));
await posing(Navigator.prototype, "gpu", undefined, () =>
  run("Without WebGPU", () => checks.products().catch((error) => console.log(error.message))),
);
