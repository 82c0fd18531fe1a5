import { findSpeech, loadDetector, RATE } from "./detector.js";

const element = (id) => document.getElementById(id);
const showProgress = (share) => (element("progress").value = share);

function setStatus(text, { isBusy = false, hasFailed = false } = {}) {
  element("status").textContent = text;
  element("status").classList.toggle("failed", hasFailed);
  element("controls").disabled = isBusy || !session;
  element("progress").hidden = !isBusy;
  element("progress").removeAttribute("value");
}

function draw(samples, spans) {
  const canvas = element("waveform");
  const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
  const height = (canvas.height = canvas.clientHeight * devicePixelRatio);
  const pen = canvas.getContext("2d");
  const speechColour = getComputedStyle(canvas).color;
  for (let x = 0; x < width; ++x) {
    const [first, last] = [x, x + 1].map((edge) => Math.floor((edge * samples.length) / width));
    const peak = samples.subarray(first, last + 1).reduce((most, sample) => Math.max(most, Math.abs(sample)), 0);
    const isSpeech = spans.some(({ start, end }) => start <= first / RATE && first / RATE < end);
    pen.fillStyle = isSpeech ? speechColour : "#888";
    pen.globalAlpha = isSpeech ? 0.15 : 0;
    pen.fillRect(x, 0, 1, height);
    pen.globalAlpha = 1;
    pen.fillRect(x, ((1 - peak) * height) / 2 - 1, 1, peak * height + 2);
  }
}

// The browser resamples it, and the channels are averaged.
async function decode(clip) {
  const sound = await new OfflineAudioContext(1, 1, RATE).decodeAudioData(await clip.arrayBuffer());
  const channels = Array.from({ length: sound.numberOfChannels }, (_, channel) => sound.getChannelData(channel));
  return channels[0].map((_, index) => channels.reduce((sum, channel) => sum + channel[index], 0) / channels.length);
}

async function analyse(clip, name) {
  element("result").hidden = true;
  element("player").pause();
  setStatus(`Reading ${name}…`, { isBusy: true });
  const samples = await decode(clip).catch(() => null);
  if (!samples)
    return setStatus(`This browser cannot read ${name} as sound. Try a WAV, MP3 or Ogg file.`, { hasFailed: true });

  const { spans, milliseconds } = await findSpeech(session, samples, showProgress);
  const found =
    spans.length === 0 ? "no speech" : spans.length === 1 ? "1 span of speech" : `${spans.length} spans of speech`;
  setStatus(
    `Found ${found} in ${(samples.length / RATE).toFixed(1)} s of ${name}. The model took ${milliseconds.toFixed(0)} ms.`,
  );
  const item = ({ start, end }) =>
    Object.assign(document.createElement("li"), { textContent: `${start.toFixed(2)} to ${end.toFixed(2)} s` });
  element("segments").replaceChildren(...spans.map(item));
  URL.revokeObjectURL(element("player").src);
  element("player").src = URL.createObjectURL(clip);
  element("result").hidden = false;
  (window.onresize = () => draw(samples, spans))();
}

let recorder;

async function toggleRecording() {
  if (recorder?.state === "recording") return recorder.stop();
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
  recorder = new MediaRecorder(stream);
  recorder.ondataavailable = ({ data }) => {
    stream.getTracks().forEach((track) => track.stop());
    element("record").textContent = "Record";
    analyse(data, "the recording").catch(failure("The model failed"));
  };
  recorder.start();
  element("record").textContent = "Stop";
  setStatus("Recording…");
}

const failure = (what) => (error) => setStatus(`${what}: ${error.message}`, { hasFailed: true });

element("record").onclick = () => toggleRecording().catch(failure("Cannot use the microphone"));
element("file").onchange = ({ target }) => {
  const [file] = target.files;
  if (file) analyse(file, file.name).catch(failure("The model failed"));
  target.value = "";
};

let session;
loadDetector("silero_vad.onnx", showProgress).then((loaded) => {
  session = loaded;
  setStatus("Ready.");
}, failure("Cannot load the model"));
