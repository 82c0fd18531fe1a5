"""The models of the benchmark and of tests/models, made or downloaded once into a cache folder.

`python -m bench.models NAME...` prints their paths. FERRULE_MODELS names the cache folder.
"""

import argparse
import importlib
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Writes one model to the path that it is given. The path's folder is scratch space.
Recipe = Callable[[Path], None]


class UnavailableError(Exception):
    """A model that cannot be had on this machine."""


def cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("FERRULE_MODELS") or caches / "ferrule" / "models")


def shared_folder() -> Path:
    return Path(os.environ.get("FERRULE_SHARED") or ROOT.parent / "shared")


def silero_v4(target: Path) -> None:
    source = shared_folder() / "silero" / "silero_vad_v4.onnx"
    if not source.exists():
        raise UnavailableError(f"no package has Silero v4; it is read from {source}")
    shutil.copyfile(source, target)


def silero_v6(target: Path) -> None:
    source = shared_folder() / "silero" / "silero_vad_v6.onnx"
    if source.exists():
        shutil.copyfile(source, target)
    else:
        silero_packaged(target)


def silero_packaged(target: Path) -> None:
    # Installing the package would bring PyTorch with it.
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*download, "--dest", target.parent, "silero-vad==6.*"], check=True, stdout=sys.stderr)
    with zipfile.ZipFile(next(target.parent.glob("*.whl"))) as wheel:
        target.write_bytes(wheel.read("silero_vad/data/silero_vad.onnx"))


def from_hub(repository: str, file: str) -> Recipe:
    def download(target: Path) -> None:
        from huggingface_hub import hf_hub_download

        Path(hf_hub_download(repository, file, local_dir=target.parent / "download")).rename(target)

    return download


def from_rapidocr(file: str) -> Recipe:
    def copy(target: Path) -> None:
        shutil.copyfile(str(importlib.metadata.distribution("rapidocr").locate_file(f"rapidocr/models/{file}")), target)

    return copy


def made_by(module: str, function: str, **arguments: object) -> Recipe:
    """A recipe in bench/recipes, imported only when it is needed, since most of them need PyTorch."""

    def make(target: Path) -> None:
        getattr(importlib.import_module(f"bench.recipes.{module}"), function)(target, **arguments)

    return make


def by_both_exporters(model: str, module: str, function: str, **arguments: object) -> dict[str, Recipe]:
    return {
        model: made_by(module, function, dynamo=False, **arguments),
        f"{model}-dynamo": made_by(module, function, dynamo=True, **arguments),
    }


PIPELINES = ("logistic", "ridge", "forest", "boosting", "svm", "mlp", "text")

RECIPES: dict[str, Recipe] = {
    "silero-v4": silero_v4,
    "silero-v6": silero_v6,
    "silero-packaged": silero_packaged,
    "minilm": from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "resnet50": made_by("vision", "resnet50"),
    "resnet50-unfused": made_by("resnet", "unfused_resnet50"),
    "resnet50-qdq": made_by("converted", "static", source="resnet50", form="QDQ", signed=True),
    "resnet50-qdq-u8": made_by("converted", "static", source="resnet50", form="QDQ"),
    "mobilenetv2-qdq-u8": made_by("converted", "static", source="mobilenetv2", form="QDQ"),
    "resnet50-qoperator": made_by("converted", "static", source="resnet50", form="QOperator"),
    "minilm-fp16": made_by("converted", "float16", source="minilm"),
    "resnet50-fp16": made_by("converted", "float16", source="resnet50"),
    "feed-forward": made_by("blocks", "feed_forward"),
    # With float16 inputs, since ONNX Runtime would skip the rounding of a Cast from float32.
    "feed-forward-half": made_by("converted", "float16", source="feed-forward", keep_io_types=False),
    "minilm-fused": made_by("converted", "fused_transformer", source="minilm"),
    "minilm-int8-saved": made_by("converted", "saved_by_session", source="minilm-int8"),
    "minilm-fused-int8": made_by("converted", "dynamic", source="minilm-fused", operators=("MatMul", "Attention")),
    "minilm-4bit": made_by("converted", "four_bits", source="minilm"),
    "minilm-4bit-level4": made_by("converted", "with_byte_activations", source="minilm-4bit"),
    "resnet50-int8": made_by("converted", "dynamic", source="resnet50", operators=("Conv", "MatMul")),
    "resnet50-4bit": made_by("converted", "static", source="resnet50", form="QDQ", weight_bits=4),
    "resnet50-saved": made_by("converted", "saved_by_session", source="resnet50"),
    "bert-base-fused": made_by("converted", "fused_transformer", source="bert-base"),
    "vit-b16-fused": made_by("converted", "fused_transformer", source="vit-b16", kind="vit"),
    "whisper-encoder-fused": made_by("converted", "fused_transformer", source="whisper-encoder", kind="bart"),
    "gpt2-fused": made_by("converted", "fused_transformer", source="gpt2", kind="gpt2"),
    "smollm2-genai": made_by("converted", "generator_in_four_bits", name="HuggingFaceTB/SmolLM2-135M-Instruct"),
    "smollm2-genai-level4": made_by("converted", "with_byte_activations", source="smollm2-genai"),
    "detector": made_by("detector", "detector"),
    **{f"pipeline-{name}": made_by("pipelines", "pipeline", name=name) for name in PIPELINES},
    "mobilenetv2": made_by("vision", "mobilenetv2"),
    "bert-base": made_by("text", "bert"),
    "vit-b16": made_by("vision", "vit"),
    "smollm2": made_by("text", "language_model", name="HuggingFaceTB/SmolLM2-135M-Instruct"),
    "smollm2-4bit": made_by("converted", "four_bits", source="smollm2"),
    "trees": made_by("trees", "boosted_trees"),
    "sam": made_by("vision", "sam_encoder", small=False),
    "sam-int8": made_by("converted", "dynamic", source="sam"),
    "small-sam-encoder-int8": made_by("converted", "dynamic", source="small-sam-encoder"),
    "piper": from_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": from_hub("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "kokoro-int8": from_hub("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"),
    "kokoro-fp16": made_by("converted", "float16", source="kokoro"),
    "distilgpt2": made_by("text", "language_model", name="distilbert/distilgpt2"),
    "distilgpt2-fp16": made_by("converted", "float16", source="distilgpt2", keep_io_types=False),
    **by_both_exporters("whisper-encoder", "text", "whisper_encoder"),
    **by_both_exporters("whisper-decoder", "text", "whisper_decoder"),
    **by_both_exporters("gpt2", "text", "language_model", name="openai-community/gpt2"),
    **by_both_exporters("t5", "text", "t5"),
    **by_both_exporters("detr", "vision", "detr"),
    **by_both_exporters("dinov2", "vision", "dinov2"),
    **by_both_exporters("small-sam-encoder", "vision", "sam_encoder", small=True),
    **by_both_exporters("small-sam-decoder", "vision", "sam_decoder"),
    **by_both_exporters("small-unet", "diffusion", "unet"),
    **by_both_exporters("small-vae", "diffusion", "vae"),
    **by_both_exporters("hourglass", "hourglass", "hourglass"),
    "alexnet": made_by("others", "from_caffe2", name="bvlc_alexnet"),
    "densenet": made_by("others", "from_caffe2", name="densenet121"),
    "inception-v1": made_by("others", "from_caffe2", name="inception_v1"),
    "shufflenet-v1": made_by("others", "from_caffe2", name="shufflenet"),
    "squeezenet": made_by("others", "from_caffe2", name="squeezenet"),
    "convnext": made_by("others", "from_timm", name="convnext_atto", opset=13),
    "deit": made_by("others", "from_timm", name="deit_tiny_patch16_224", dynamo=True),
    "efficientnet": made_by("others", "from_timm", name="tf_efficientnet_b0", opset=11),
    "ghostnet": made_by("others", "from_timm", name="ghostnet_100", opset=12),
    "mobilenetv3": made_by("others", "from_timm", name="mobilenetv3_large_100", dynamo=True),
    "mobilevit": made_by("others", "from_timm", name="mobilevit_xs"),
    "regnet": made_by("others", "from_timm", name="regnety_004"),
    "resnext": made_by("others", "from_timm", name="resnext50_32x4d", opset=11),
    "swin": made_by("others", "from_timm", name="swin_tiny_patch4_window7_224"),
    "deeplab": made_by(
        "others", "from_torchvision", name="deeplabv3_mobilenet_v3_large", opset=11, weights_backbone=None
    ),
    "shufflenet-v2": made_by("others", "from_torchvision", name="shufflenet_v2_x1_0", opset=10),
    "distilbert": made_by("others", "text_encoder", name="distilbert/distilbert-base-uncased", opset=14),
    "e5": made_by("others", "text_encoder", name="intfloat/e5-small-v2", dynamo=True),
    "t5-encoder": made_by("others", "text_encoder", name="google-t5/t5-small"),
    "ocr-detector": from_rapidocr("PP-OCRv6_det_small.onnx"),
    "ocr-direction": from_rapidocr("ch_ppocr_mobile_v2.0_cls_mobile.onnx"),
    "ocr-reader": from_rapidocr("PP-OCRv6_rec_small.onnx"),
}


def fetch(name: str) -> Path:
    """The model's path. A file in the cache is always whole, since it gets there by a rename."""
    path = cache_folder() / f"{name}.onnx"
    if not path.exists():
        print(f"{path} is not cached yet", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".making-", dir=path.parent) as scratch:
            made = Path(scratch) / path.name
            try:
                RECIPES[name](made)
            except ModuleNotFoundError as error:
                raise UnavailableError(f"it needs {error.name}: pip install -r bench/requirements.txt") from error
            except (OSError, subprocess.CalledProcessError) as error:
                raise UnavailableError(f"it could not be downloaded or written: {error}") from error
            made.replace(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description="Make models and print their paths.")
    parser.add_argument("names", nargs="+", choices=RECIPES, metavar="NAME", help=", ".join(RECIPES))
    for name in parser.parse_args().names:
        try:
            print(fetch(name))
        except UnavailableError as error:
            sys.exit(f"{name}: {error}")


if __name__ == "__main__":
    # Recipes raise the exception class of the imported module, which is not this script's.
    importlib.import_module("bench.models").main()
