"""Puts ONNX Runtime's own headers in a folder, for the tests in tests/ort. They come from conda-forge."""

import argparse
import asyncio
import shutil
import tempfile
from pathlib import Path

from rattler import Channel, Client
from rattler.package_streaming import download_and_extract

# The headers are the same for every platform.
PACKAGE = "linux-64/onnxruntime-cpp-1.24.2-hc421db2_0_cpu.conda"
SHA256 = "b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c"


def fetch(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        package = Path(scratch)
        url = Channel("conda-forge").base_url + PACKAGE
        digest, _ = asyncio.run(download_and_extract(Client(), url, package))
        if digest.hex() != SHA256:
            raise SystemExit(f"{PACKAGE}: expected the SHA-256 {SHA256}, found {digest.hex()}")
        headers = package / "include" / "onnxruntime" / "core"
        shutil.copy(headers / "providers" / "cpu" / "cpu_provider_factory.h", headers / "session")
        (headers / "session").replace(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder that does not exist yet")
    fetch(parser.parse_args().folder)
