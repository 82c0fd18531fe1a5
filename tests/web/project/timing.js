// For bench/web.py. It runs in a page and in Node, and gives milliseconds and the first output's first element.
export async function main({ model, inputs, seconds }) {
  const inNode = typeof window === "undefined";
  const bytes = inNode
    ? process.getBuiltinModule("fs").readFileSync(`public/${model}`)
    : await (await fetch(model)).arrayBuffer();
  const start = performance.now();
  const ort = await import("onnxruntime-web/wasm");
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(bytes);
  const filled = ([type, dims, value]) =>
    new ort.Tensor(
      type,
      Array.from({ length: dims.reduce((a, b) => a * b, 1) }, () => value ?? Math.random()),
      dims,
    );
  const feed = Object.fromEntries(session.inputNames.map((name, index) => [name, filled(inputs[index])]));
  const outputs = await session.run(feed);
  const first = performance.now() - start;

  // A page's clock is coarse, so runs are timed in batches. The first ones let the compiler optimise.
  let run = Infinity;
  for (const end = performance.now() + 1000 * seconds; performance.now() < end;) {
    const before = performance.now();
    let count = 0;
    for (; performance.now() - before < 50; ++count) await session.run(feed);
    run = Math.min(run, (performance.now() - before) / count);
  }
  return { first, run, value: Number(outputs[session.outputNames[0]].data[0]) };
}
