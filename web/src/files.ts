export const isNode = typeof process === "object" && typeof process.versions?.node === "string";

/** A string is a URL, or in Node a path too. */
export async function readBytes(source: string | Blob | Uint8Array | ArrayBufferLike): Promise<Uint8Array> {
  if (source instanceof Uint8Array) return source;
  if (source instanceof Blob) return new Uint8Array(await source.arrayBuffer());
  if (typeof source !== "string") return new Uint8Array(source);
  if (isNode && !/^(https?|data|blob):/.test(source)) {
    const { readFile } = await import(/* webpackIgnore: true */ "node:fs/promises");
    return readFile(source.startsWith("file:") ? new URL(source) : source);
  }
  const response = await fetch(source);
  if (!response.ok) throw new Error(`cannot load ${source}: the server answered ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}
