// Tensors on their way into and out of the module.
import { Tensor } from "onnxruntime-common";

import type { Engine } from "./engine.js";

type Elements = { new (buffer: ArrayBuffer): Tensor.DataType } | undefined;

// By ONNX's numbers. onnxruntime-common takes the bits of float16.
const TYPES = new Map<number, [Tensor.Type, Elements]>([
  [1, ["float32", Float32Array]],
  [2, ["uint8", Uint8Array]],
  [3, ["int8", Int8Array]],
  [4, ["uint16", Uint16Array]],
  [5, ["int16", Int16Array]],
  [6, ["int32", Int32Array]],
  [7, ["int64", BigInt64Array]],
  [8, ["string", undefined]],
  [9, ["bool", Uint8Array]],
  [10, ["float16", Uint16Array]],
  [11, ["float64", Float64Array]],
  [12, ["uint32", Uint32Array]],
  [13, ["uint64", BigUint64Array]],
  [21, ["uint4", Uint8Array]],
  [22, ["int4", Uint8Array]],
]);
const NUMBERS = new Map([...TYPES].map(([number, [type]]) => [type, number]));

export function typeName(dtype: number): Tensor.Type | undefined {
  return TYPES.get(dtype)?.[0];
}

// The engine has a byte for each element of 4 bits.
function unpacked(bytes: Uint8Array, count: number): Uint8Array {
  return Uint8Array.from({ length: count }, (_, index) => ((bytes[index >> 1] ?? 0) >> (4 * (index % 2))) & 15);
}

function packed(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  const nibble = (index: number) => (bytes[index] ?? 0) & 15;
  return Uint8Array.from(
    { length: Math.ceil(bytes.length / 2) },
    (_, index) => nibble(2 * index) | (nibble(2 * index + 1) << 4),
  );
}

export function addInput(engine: Engine, session: number, index: number, name: string, tensor: Tensor): void {
  const { type, dims } = tensor ?? {};
  const dtype = NUMBERS.get(type);
  if (dtype === undefined) throw new TypeError(`input '${name}' must be a Tensor`);
  if (tensor.location === "none") throw new Error(`input '${name}' has been disposed`);
  const data = tensor.data;
  const target = engine.description(
    engine.module._ferrule_add_input(session, index, dtype, engine.putSizes(dims), dims.length),
  );
  if (Array.isArray(data)) {
    data.forEach((text, position) =>
      engine.checked(engine.module._ferrule_set_string(position, ...engine.putText(text))),
    );
    return;
  }
  // A buffer that was transferred to a worker has no length.
  const isPacked = type.endsWith("int4");
  const expected = isPacked ? Math.ceil(target.bytes / 2) : target.bytes;
  if (data.byteLength !== expected)
    throw new Error(`input '${name}' must have ${expected} bytes, found ${data.byteLength}`);
  const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  engine.memory.set(isPacked ? unpacked(bytes, target.bytes) : bytes, target.data);
}

/** A copy, so that it outlives the run and the session. */
export function takeOutput(engine: Engine, index: number): Tensor {
  const result = engine.description(engine.module._ferrule_result(index));
  const sizes = result.sizes ?? [];
  const [type, Elements] = TYPES.get(result.dtype) ?? [];
  if (type === undefined)
    throw new Error(
      `output '${engine.text(result.name)}' is of ONNX's type ${result.dtype}, which a Tensor cannot hold`,
    );
  if (Elements === undefined) {
    const texts = Array.from({ length: sizes.reduce((count, size) => count * size, 1) }, (_, position) => {
      const { data, bytes } = engine.description(engine.module._ferrule_result_string(index, position));
      return engine.text(data, bytes);
    });
    return new Tensor("string", texts, sizes);
  }
  const bytes = engine.memory.slice(result.data, result.data + result.bytes);
  return new Tensor(type, new Elements((type.endsWith("int4") ? packed(bytes) : bytes).buffer), sizes);
}
