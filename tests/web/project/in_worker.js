export function main(given) {
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  worker.postMessage(given);
  return new Promise((resolve, reject) =>
    Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: reject }),
  );
}
