import { type Backend, env, type InferenceSession } from "onnxruntime-common";

import { type Engine, startEngine } from "./engine.js";
import { readBytes } from "./files.js";
import { Session } from "./session.js";

let engine: Promise<Engine> | undefined;

// ORT's wasmPaths and wasmBinary name its own files, so they are not read.
function sharedEngine(): Promise<Engine> {
  engine ??= startEngine(env.wasm.numThreads).then((started) => {
    env.wasm.numThreads = started.threads;
    return started;
  });
  return engine;
}

async function readExternalData(options: InferenceSession.SessionOptions): Promise<[string, Uint8Array][]> {
  return Promise.all(
    (options.externalData ?? []).map(async (entry): Promise<[string, Uint8Array]> => {
      if (typeof entry === "string") return [entry, await readBytes(entry)];
      if (!("path" in entry)) throw new TypeError("external data needs a path: give { path, data }");
      return [entry.path, await readBytes(entry.data)];
    }),
  );
}

export const backend: Backend = {
  async init() {
    // The model is fetched while the engine compiles, and a failure is reported with the first session.
    sharedEngine().catch(() => (engine = undefined));
  },

  async createInferenceSessionHandler(model, options = {}) {
    const [started, bytes, files] = await Promise.all([sharedEngine(), readBytes(model), readExternalData(options)]);
    return new Session(started, bytes, files, options);
  },
};
