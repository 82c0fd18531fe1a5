import { env, pipeline } from "@huggingface/transformers";

export async function main() {
  Object.assign(env, { allowRemoteModels: false, allowLocalModels: true, localModelPath: "/", useBrowserCache: false });
  env.backends.onnx.wasm.wasmPaths = `${location.origin}/ort/`;
  const results = {};
  for (const dtype of ["fp32", "q8"]) {
    const extract = await pipeline("feature-extraction", "minilm-folder", { dtype });
    results[dtype] = (
      await extract(["A short sentence.", "And one that is a good deal longer than that."], {
        pooling: "mean",
        normalize: true,
      })
    ).tolist();
  }
  return results;
}
