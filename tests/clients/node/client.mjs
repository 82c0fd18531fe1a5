// See ../test_clients.py for the arguments and the output.
import ort from "onnxruntime-node";

const [sileroPath, samples, minilmPath, tokens] = process.argv.slice(2);

const silero = await ort.InferenceSession.create(sileroPath);
const audio = Float32Array.from(samples.split(","), Number);
const sr = new ort.Tensor("int64", [16000n], []);
let state = new ort.Tensor("float32", new Float32Array(256), [2, 1, 128]);
const probabilities = [];
for (let start = 0; start + 576 <= audio.length; start += 512) {
  const input = new ort.Tensor("float32", audio.slice(start, start + 576), [1, 576]);
  const results = await silero.run({ input, state, sr });
  state = results.stateN;
  probabilities.push(results.output.data[0]);
}
console.log(probabilities.join(" "));
await silero.release();

const minilm = await ort.InferenceSession.create(minilmPath);
const ids = tokens.split(",").map(BigInt);
const row = (values) => new ort.Tensor("int64", values, [1, ids.length]);
const results = await minilm.run({
  input_ids: row(ids),
  attention_mask: row(ids.map(() => 1n)),
  token_type_ids: row(ids.map(() => 0n)),
});
console.log(results.last_hidden_state.data.join(" "));
