"""usage: use_package.py PACKAGE [AUDIO]

Uses a package that depends on ONNX Runtime as its own manual says, saves results.npz, and prints which engine ran.
"""

import sys

import numpy as np


def segments(found):
    return [[segment["start"], segment["end"]] for segment in found]


def read_audio(path):
    from faster_whisper import decode_audio

    audio = decode_audio(path)
    return audio[: len(audio) // 512 * 512]


def faster_whisper(path):
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    audio = read_audio(path)
    found = get_speech_timestamps(audio, min_silence_duration_ms=100, speech_pad_ms=30)
    return {"segments": segments(found), "probabilities": get_vad_model()(audio)}


def silero_vad(path):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    audio, model = torch.from_numpy(read_audio(path)), load_silero_vad(onnx=True)
    return {
        "segments": segments(get_speech_timestamps(audio, model)),
        "probabilities": model.audio_forward(audio, 16000).numpy(),
    }


def rapidocr():
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    image = Image.new("RGB", (480, 360), "white")
    lines = ["The quick brown fox", "Invoice 20417: $38.50"]
    ImageDraw.Draw(image).text((20, 60), "\n\n".join(lines), "black", ImageFont.load_default(36))
    result = RapidOCR()(image)
    assert list(result.txts) == lines, result.txts
    return {"texts": result.txts, "scores": result.scores, "boxes": result.boxes.round().astype(int)}


def piper():
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file) for file in (name, f"{name}.json")))
    chunks = voice.synthesize("Hello there. It is a fine day.", SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return {"audio": np.concatenate([chunk.audio_float_array for chunk in chunks])}


if __name__ == "__main__":
    np.savez("results.npz", **globals()[sys.argv[1]](*sys.argv[2:]))
    print(sys.modules["onnxruntime"].InferenceSession.__module__.partition(".")[0])
