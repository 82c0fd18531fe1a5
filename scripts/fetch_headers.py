"""Puts headers that tests need in a folder: ONNX Runtime's own, or a current Highway's. They come from conda-forge."""

import argparse
import asyncio
import shutil
import tempfile
from pathlib import Path

from rattler import Channel, Client
from rattler.package_streaming import download_and_extract

# Each with its SHA-256. The headers are the same for every platform.
PACKAGES = {
    "ort": (
        "linux-64/onnxruntime-cpp-1.24.2-hc421db2_0_cpu.conda",
        "b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c",
    ),
    "highway": (
        "linux-64/libhwy-1.4.0-h57c4cff_2.conda",
        "06ab9eb5db305b29f0f671dced4a43eca4b0c1990351bad963d25341057f74d4",
    ),
}


def fetch(name: str, folder: Path) -> None:
    package, sha256 = PACKAGES[name]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        url = Channel("conda-forge").base_url + package
        digest, _ = asyncio.run(download_and_extract(Client(), url, Path(scratch)))
        if digest.hex() != sha256:
            raise SystemExit(f"{package}: expected the SHA-256 {sha256}, found {digest.hex()}")
        headers = Path(scratch, "include")
        if name == "ort":
            core = headers / "onnxruntime" / "core"
            headers = core / "session"
            shutil.copy(core / "providers" / "cpu" / "cpu_provider_factory.h", headers)
        headers.replace(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PACKAGES)
    parser.add_argument("folder", type=Path, help="a folder that does not exist yet")
    arguments = parser.parse_args()
    fetch(arguments.name, arguments.folder)
