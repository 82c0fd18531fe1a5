import type { InferenceSession, InferenceSessionHandler, SessionHandler, Tensor } from "onnxruntime-common";

import type { Engine } from "./engine.js";
import { addInput, takeOutput, typeName } from "./tensors.js";

export class Session implements InferenceSessionHandler {
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  /** 0 once it is released. */
  private id: number;

  constructor(
    private readonly engine: Engine,
    model: Uint8Array,
    files: [path: string, data: Uint8Array][],
    options: InferenceSession.SessionOptions,
  ) {
    const { module } = engine;
    this.id = engine.call(() => {
      for (const [path, data] of files)
        engine.checked(module._ferrule_add_file(engine.putText(path)[0], ...engine.lend(data)));
      for (const [name, size] of Object.entries(options.freeDimensionOverrides ?? {}))
        engine.checked(module._ferrule_fix_dimension(engine.putText(name)[0], size));
      return engine.checked(
        module._ferrule_load(...engine.lend(model), Number(options.graphOptimizationLevel !== "disabled")),
      );
    });
    this.inputMetadata = this.describe(0);
    this.outputMetadata = this.describe(1);
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    this.outputNames = this.outputMetadata.map(({ name }) => name);
  }

  private describe(isOutput: number): InferenceSession.ValueMetadata[] {
    const { engine, id } = this;
    return Array.from({ length: engine.module._ferrule_count(id, isOutput) }, (_, index) => {
      const found = engine.description(engine.module._ferrule_describe(id, isOutput, index));
      const [name, type] = [engine.text(found.name), typeName(found.dtype)];
      if (type === undefined) return { name, isTensor: false };
      const nameOf = (axis: number) =>
        engine.text(engine.checked(engine.module._ferrule_size_name(id, isOutput, index, axis)));
      return {
        name,
        isTensor: true,
        type,
        shape: (found.sizes ?? []).map((size, axis) => (size < 0 ? nameOf(axis) : size)),
      };
    });
  }

  async run(
    feeds: SessionHandler.FeedsType,
    fetches: SessionHandler.FetchesType,
    options: InferenceSession.RunOptions,
  ): Promise<SessionHandler.ReturnType> {
    const { engine, id } = this;
    if (id === 0) throw new Error("cannot run a session that has been released");
    if (options.terminate) throw new Error("the run was stopped by the option terminate");
    return engine.call(() => {
      for (const [name, tensor] of Object.entries(feeds)) {
        const index = this.inputNames.indexOf(name);
        if (index < 0) throw new Error(`invalid input '${name}': the model has ${this.inputNames.join(", ")}`);
        addInput(engine, id, index, name, tensor);
      }
      const wanted = Object.keys(fetches);
      for (const name of wanted) engine.checked(engine.module._ferrule_add_output(id, this.outputNames.indexOf(name)));
      engine.checked(engine.module._ferrule_run(id));
      return Object.fromEntries(
        wanted.map((name, index) => [name, delivered(name, takeOutput(engine, index), fetches[name])]),
      );
    });
  }

  async dispose(): Promise<void> {
    if (this.id === 0) throw new Error("cannot release a session twice");
    this.engine.module._ferrule_release(this.id);
    this.id = 0;
  }

  startProfiling(): void {
    console.warn("ferrule has no profiles on the web. `ferrule bench` gives one for the native build.");
  }

  endProfiling(): void {}
}

/** In the caller's own tensor, where one was given. */
function delivered(name: string, result: Tensor, given: Tensor | null | undefined): Tensor {
  if (!given) return result;
  const [expected, found] = [result, given].map(({ type, dims }) => `${type}[${dims.join(", ")}]`);
  if (expected !== found) throw new Error(`the tensor for output '${name}' must be ${expected}, found ${found}`);
  const [source, target] = [result.data, given.data as unknown[]];
  for (let index = 0; index < source.length; ++index) target[index] = source[index];
  return given;
}
