import { NonRealTimeVAD } from "@ricky0123/vad-web";

export async function main() {
  const ortConfig = (ort) => (ort.env.wasm.wasmPaths = `${location.origin}/ort/`);
  const detector = await NonRealTimeVAD.new({ modelURL: "/silero_vad_legacy.onnx", ortConfig });
  const sound = await new OfflineAudioContext(1, 1, 16000).decodeAudioData(
    await (await fetch("/sample.wav")).arrayBuffer(),
  );
  const spans = [];
  for await (const { start, end } of detector.run(sound.getChannelData(0), 16000)) spans.push([start, end]);
  return spans;
}
