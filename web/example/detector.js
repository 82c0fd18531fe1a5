import { InferenceSession, Tensor } from "onnxruntime-web";

export const RATE = 16000;
const STEP = 512;
// The model sees the end of the last step too.
const CONTEXT = 64;
const SHORTEST_PAUSE = 0.2;

export async function loadDetector(url, onProgress) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  const size = Number(response.headers.get("Content-Length"));
  let loaded = 0;
  const counter = new TransformStream({
    transform(chunk, output) {
      loaded += chunk.length;
      if (size > 0) onProgress(loaded / size);
      output.enqueue(chunk);
    },
  });
  return InferenceSession.create(await new Response(response.body.pipeThrough(counter)).arrayBuffer());
}

/** Gives the spans of speech in seconds, and the milliseconds that the model took. */
export async function findSpeech(session, samples, onProgress) {
  const sr = new Tensor("int64", [BigInt(RATE)], []);
  let state = new Tensor("float32", new Float32Array(256), [2, 1, 128]);
  const window = new Float32Array(CONTEXT + STEP);
  const spans = [];
  let milliseconds = 0;
  let isSpeech = false;
  for (let first = 0; first < samples.length; first += STEP) {
    window
      .copyWithin(0, STEP)
      .fill(0, CONTEXT)
      .set(samples.subarray(first, first + STEP), CONTEXT);
    const before = performance.now();
    const { output, stateN } = await session.run({
      input: new Tensor("float32", window, [1, window.length]),
      state,
      sr,
    });
    milliseconds += performance.now() - before;
    state = stateN;
    isSpeech = output.data[0] > (isSpeech ? 0.35 : 0.5);
    if (isSpeech) {
      const start = first / RATE;
      if (spans.length === 0 || start - spans.at(-1).end > SHORTEST_PAUSE) spans.push({ start });
      spans.at(-1).end = Math.min(first + STEP, samples.length) / RATE;
    }
    if (first % (500 * STEP) === 0) {
      onProgress(first / samples.length);
      // The page draws only between tasks.
      await new Promise((resume) => setTimeout(resume));
    }
  }
  return { spans, milliseconds };
}
