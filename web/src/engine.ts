// The module's memory and its errors.
import { isNode } from "./files.js";
import { loadModule, type Module } from "./module.js";

export interface Description {
  name: number;
  dtype: number;
  /** Null where the rank is unknown. */
  sizes: number[] | null;
  data: number;
  bytes: number;
}

const encoder = new TextEncoder();
const decoder = new TextDecoder();

export class Engine {
  private view: DataView;
  private all: Uint8Array;
  private lent: Uint8Array[] = [];

  constructor(
    readonly module: Module,
    readonly threads: number,
  ) {
    this.all = new Uint8Array(module.wasmMemory.buffer);
    this.view = new DataView(this.all.buffer);
    module.readLent = (lent, offset, into, bytes) =>
      this.memory.set((this.lent[lent] as Uint8Array).subarray(offset, offset + (bytes >>> 0)), into >>> 0);
  }

  /** Any call may grow the memory, which ends the views of it. */
  get memory(): Uint8Array {
    const buffer = this.module.wasmMemory.buffer;
    if (this.all.buffer !== buffer) {
      this.all = new Uint8Array(buffer);
      this.view = new DataView(buffer);
    }
    return this.all;
  }

  private get fields(): DataView {
    void this.memory;
    return this.view;
  }

  checked(result: number): number {
    if (result === 0) throw new Error(this.text(this.module._ferrule_error() >>> 0));
    return result >>> 0;
  }

  /** Frees what `body` has put into the module. */
  call<T>(body: () => T): T {
    try {
      return body();
    } finally {
      this.module._ferrule_end_call();
      this.lent = [];
    }
  }

  /** Lets the module read the parts that it needs, until the call ends. */
  lend(bytes: Uint8Array): [lent: number, bytes: number] {
    // A plain view, since the module cannot survive an exception from a subclass's method.
    const view = new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length);
    return [this.lent.push(view) - 1, view.length];
  }

  /** Without `bytes`, up to a NUL. */
  text(address: number, bytes?: number): string {
    // A decoder refuses shared memory.
    return decoder.decode(
      this.memory.slice(address, bytes === undefined ? this.memory.indexOf(0, address) : address + bytes),
    );
  }

  /** With a NUL after it. */
  putText(text: string): [address: number, bytes: number] {
    const bytes = encoder.encode(text);
    const address = this.checked(this.module._ferrule_buffer(bytes.length));
    this.memory.set(bytes, address);
    this.memory[address + bytes.length] = 0;
    return [address, bytes.length];
  }

  putSizes(sizes: readonly number[]): number {
    const address = this.checked(this.module._ferrule_buffer(8 * sizes.length));
    const fields = this.fields;
    sizes.forEach((size, axis) => fields.setFloat64(address + 8 * axis, size, true));
    return address;
  }

  description(result: number): Description {
    const address = this.checked(result);
    const fields = this.fields;
    const field = (index: number) => fields.getUint32(address + 4 * index, true);
    const rank = field(2) | 0;
    const sizes = [];
    for (let axis = 0; axis < rank; ++axis) sizes.push(fields.getFloat64(field(3) + 8 * axis, true));
    return { name: field(0), dtype: field(1), sizes: rank < 0 ? null : sizes, data: field(4), bytes: field(5) };
  }
}

function threadCount(wanted: number | undefined): number {
  if (!isNode && !globalThis.crossOriginIsolated) {
    if (wanted !== undefined && wanted > 1)
      console.warn("ferrule uses one thread, since this page is not cross-origin isolated.");
    return 1;
  }
  if (wanted !== undefined && Number.isInteger(wanted) && wanted > 0) return wanted;
  // As in ORT: half the logical processors, and at most four.
  return Math.min(4, Math.ceil((globalThis.navigator?.hardwareConcurrency ?? 1) / 2));
}

export async function startEngine(wantedThreads: number | undefined): Promise<Engine> {
  const threads = threadCount(wantedThreads);
  const engine = new Engine(await loadModule(threads), threads);
  engine.checked(engine.module._ferrule_start(threads));
  return engine;
}
