// It runs in a page, in a worker and in Node.
import * as ort from "onnxruntime-web/webgpu";

const messageOf = (promise) =>
  promise.then(
    () => "no error",
    ({ message }) => message,
  );

export async function main({ folder, threads }) {
  ort.env.wasm.numThreads = threads;
  const externalData = [{ path: "./layer.data", data: `${folder}/layer.data` }];
  const session = await ort.InferenceSession.create(`${folder}/layer.onnx`, {
    externalData,
    executionProviders: ["webgpu"],
  });
  const ones = (rows) => new ort.Tensor("float32", new Float32Array(256 * rows).fill(1), [rows, 256]);
  const disposed = ones(1);
  disposed.dispose();
  const outer = await ort.InferenceSession.create(`${folder}/fill.onnx`);
  const fill = (...sizes) => outer.run({ shape: new ort.Tensor("int64", sizes, [2]) });
  const errors = {
    shape: await messageOf(session.run({ x: new ort.Tensor("float32", [1, 2], [1, 2]) })),
    disposed: await messageOf(session.run({ x: disposed })),
    model: await messageOf(ort.InferenceSession.create(new Uint8Array([1, 2, 3]))),
    data: await messageOf(ort.InferenceSession.create(`${folder}/layer.onnx`)),
    past32Bits: await messageOf(fill(65536, 16384 + 1)),
    pastMemory: await messageOf(fill(65536, 16383)),
  };
  const own = ones(200);
  const { y } = await session.run({ x: ones(200) }, { y: own });
  await session.release();
  errors.released = await messageOf(session.run({ x: ones(1) }));
  return {
    errors,
    values: [...new Set(y.data)],
    isOwn: y === own,
    inputs: session.inputMetadata,
    threads: ort.env.wasm.numThreads,
  };
}
