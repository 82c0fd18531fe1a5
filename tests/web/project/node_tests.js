// Runs models with their inputs, which come as JSON with bytes in base64, and gives the outputs or the errors likewise.
import { readFileSync } from "node:fs";
import { InferenceSession, Tensor } from "onnxruntime-web";

const bytesOf = (text) => Uint8Array.from(Buffer.from(text, "base64"));

function decoded({ type, dims, data }) {
  if (type === "string") return new Tensor(type, data, dims);
  const Elements =
    type === "float16" ? Uint16Array : type.endsWith("int4") ? Uint8Array : new Tensor(type, [], [0]).data.constructor;
  return new Tensor(type, new Elements(bytesOf(data).buffer), dims);
}

function encoded({ type, dims, data }) {
  return { type, dims, data: type === "string" ? data : Buffer.from(data.buffer).toString("base64") };
}

export async function main({ file }) {
  const results = {};
  for (const [name, { model, inputs }] of Object.entries(JSON.parse(readFileSync(file, "utf8")))) {
    try {
      const session = await InferenceSession.create(bytesOf(model));
      const outputs = await session.run(
        Object.fromEntries(session.inputNames.map((input, index) => [input, decoded(inputs[index])])),
      );
      results[name] = session.outputNames.map((output) => encoded(outputs[output]));
      await session.release();
    } catch (error) {
      results[name] = String(error);
    }
  }
  return results;
}
