"""Packs a folder that tests and times the CUDA backend on a machine without a network.

Usage: make_gpu_kit.py BUILD_FOLDER KIT_FOLDER
"""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_BYTES = 40_000_000
WHEELS = ("ml_dtypes", "numpy", "pytest")


def files_under(folder: Path, prefix: str) -> Iterator[tuple[str, Path]]:
    """It follows links, which is what a build's Python package is made of."""
    for entry in sorted(folder.iterdir()):
        if entry.is_file():
            yield f"{prefix}/{entry.name}", entry
        elif entry.name not in ("__pycache__", "stand_in", "kit"):
            yield from files_under(entry, f"{prefix}/{entry.name}")


def write_archive(path: Path, files: Mapping[str, Path]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for name, source in files.items():
            archive.write(source, name)


def pack(build: Path, kit: Path, scratch: Path) -> None:
    archives = kit / "archives"
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--dest", str(archives)]
    subprocess.run([*download, *(f"{name}=={version(name)}" for name in WHEELS)], check=True)

    package = dict(files_under(build / "python" / "ferrule", "ferrule"))
    (module,) = (name for name in package if name.startswith("ferrule/_core.") and name.endswith(".so"))
    subprocess.run(["strip", "-o", scratch / "core.so", package[module]], check=True)
    package |= {module: scratch / "core.so", "ferrule/libferrule_cuda.so": ROOT / "build/cuda/libferrule_cuda.so"}
    write_archive(archives / "ferrule.zip", package)

    tests = {
        name: path
        for folder in ("tests/cuda", "bench", "build/cuda-cases")
        for name, path in files_under(ROOT / folder, folder)
    }
    del tests["tests/cuda/test_cuda_programs.py"]
    fetch = [sys.executable, "-m", "bench.models", "silero-v6"]
    silero = subprocess.run(fetch, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    write_archive(
        archives / "tests.zip", tests | {"pytest.ini": ROOT / "pytest.ini", "models/silero-v6.onnx": Path(silero)}
    )

    shutil.copy(ROOT / "tests/cuda/kit/run.sh", kit)
    shutil.copy(build / "NOTICES.txt", kit)
    (kit / "python-version").write_text(f"{sys.version_info.major}.{sys.version_info.minor}\n")


def main(build: Path, kit: Path) -> None:
    with tempfile.TemporaryDirectory(dir=kit.parent) as scratch:
        draft = Path(scratch) / "kit"
        pack(build, draft, Path(scratch))
        size = sum(path.stat().st_size for _, path in files_under(draft, ""))
        if size >= MOST_BYTES:
            sys.exit(f"the kit must be under {MOST_BYTES} bytes, found {size}")
        shutil.rmtree(kit, ignore_errors=True)
        draft.rename(kit)
    print(f"{kit} has {size / 1e6:.1f} MB. Copy it to the machine, and run its run.sh there.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
