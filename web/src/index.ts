// Every entry point of the package.
import * as common from "onnxruntime-common";

import { backend } from "./backend.js";

export * from "onnxruntime-common";
export default common;

// A session that names no provider starts each one whose number is not negative, and gets the highest.
common.registerBackend("wasm", backend, 10);
common.registerBackend("cpu", backend, 10);
for (const name of ["webgpu", "webgl", "webnn"]) {
  common.registerBackend(
    name,
    {
      init: async () => {
        await backend.init(name);
        console.warn(`ferrule has no ${name} backend, so models that ask for it run on the CPU.`);
      },
      createInferenceSessionHandler: backend.createInferenceSessionHandler,
    },
    -1,
  );
}

// The release whose interface this is. Clients read it.
Object.defineProperty(common.env.versions, "web", { value: common.env.versions.common, enumerable: true });
