// Reads shaders, and writes Tint's errors for each. A NUL ends every shader and every answer.
import { readFileSync } from 'node:fs';
import { create } from 'webgpu';

// The null back end needs no GPU. The object stays in use to the end, because Dawn must outlive its device.
globalThis.gpu = create(['backend=null']);
const adapter = await globalThis.gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: ['subgroups', 'shader-f16'] });
let answers = '';
for (const code of readFileSync(0, 'utf8').split('\0').slice(0, -1)) {
  device.pushErrorScope('validation');
  device.createShaderModule({ code });
  answers += ((await device.popErrorScope())?.message ?? '') + '\0';
}
process.stdout.write(answers, () => process.exit(0));
