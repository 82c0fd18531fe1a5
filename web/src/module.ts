// Chooses and loads one of the WebAssembly modules.
import { isNode } from "./files.js";

/** See native/module.cpp. Addresses come back signed. */
export interface Module {
  wasmMemory: WebAssembly.Memory;
  /** The module calls this one. */
  readLent(lent: number, offset: number, into: number, bytes: number): void;
  _ferrule_error(): number;
  _ferrule_start(threads: number): number;
  _ferrule_buffer(bytes: number): number;
  _ferrule_end_call(): void;
  _ferrule_add_file(name: number, lent: number, bytes: number): number;
  _ferrule_fix_dimension(name: number, size: number): number;
  _ferrule_load(lent: number, bytes: number, rewrites: number): number;
  _ferrule_release(id: number): void;
  _ferrule_count(id: number, ofOutputs: number): number;
  _ferrule_describe(id: number, isOutput: number, index: number): number;
  _ferrule_size_name(id: number, isOutput: number, index: number, axis: number): number;
  _ferrule_add_input(id: number, index: number, dtype: number, sizes: number, rank: number): number;
  _ferrule_set_string(position: number, text: number, bytes: number): number;
  _ferrule_add_output(id: number, index: number): number;
  _ferrule_run(id: number): number;
  _ferrule_result(index: number): number;
  _ferrule_result_string(index: number, position: number): number;
}

type Factory = (settings: { locateFile(): string; mainScriptUrlOrBlob?: string; workers: number }) => Promise<Module>;

// A bundler copies each file that is named in this way, and gives its new URL.
function filesOf(isRelaxed: boolean, hasThreads: boolean): [script: URL, binary: URL] {
  if (isRelaxed && hasThreads)
    return [
      new URL("./ferrule-relaxed-threads.mjs", import.meta.url),
      new URL("./ferrule-relaxed-threads.wasm", import.meta.url),
    ];
  if (isRelaxed)
    return [new URL("./ferrule-relaxed.mjs", import.meta.url), new URL("./ferrule-relaxed.wasm", import.meta.url)];
  if (hasThreads)
    return [
      new URL("./ferrule-simd-threads.mjs", import.meta.url),
      new URL("./ferrule-simd-threads.wasm", import.meta.url),
    ];
  return [new URL("./ferrule-simd.mjs", import.meta.url), new URL("./ferrule-simd.wasm", import.meta.url)];
}

function hasRelaxedSimd(): boolean {
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const oneFunctionOfAVector = [1, 6, 1, 0x60, 1, 0x7b, 1, 0x7b, 3, 2, 1, 0];
  const itsMultiplyAdd = [10, 13, 1, 11, 0, 0x20, 0, 0x20, 0, 0x20, 0, 0xfd, 0x85, 2, 0x0b];
  return WebAssembly.validate(new Uint8Array([...header, ...oneFunctionOfAVector, ...itsMultiplyAdd]));
}

export async function loadModule(threads: number): Promise<Module> {
  const [script, binary] = filesOf(hasRelaxedSimd(), threads > 1);
  const factory: Factory = (await import(/* @vite-ignore */ /* webpackIgnore: true */ script.href)).default;
  // Workers load the script too, which a bundler may have renamed.
  return factory({
    locateFile: () => binary.href,
    mainScriptUrlOrBlob: isNode ? undefined : script.href,
    workers: threads - 1,
  });
}
