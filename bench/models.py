"""The models of the benchmark and of tests/models, made or downloaded once into a cache folder.

`python -m bench.models NAME...` prints their paths. FERRULE_MODELS names the cache folder.
"""

import argparse
import importlib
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


def made_by(module: str, function: str, **arguments: object) -> Recipe:
    """A recipe in bench/recipes, imported only when it is needed, since most of them need PyTorch."""

    def make(target: Path) -> None:
        try:
            getattr(importlib.import_module(f"bench.recipes.{module}"), function)(target, **arguments)
        except ModuleNotFoundError as error:
            raise UnavailableError(f"making it needs {error.name}: pip install -r bench/requirements.txt") from error

    return make


RECIPES: dict[str, Recipe] = {
    "silero-v4": silero_v4,
    "silero-v6": silero_v6,
    "silero-packaged": silero_packaged,
    "minilm": from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "resnet50": made_by("vision", "resnet50"),
}


def fetch(name: str) -> Path:
    """The model's path. A file in the cache is always whole, since it gets there by a rename."""
    path = cache_folder() / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".making-", dir=path.parent) as scratch:
            made = Path(scratch) / path.name
            RECIPES[name](made)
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
