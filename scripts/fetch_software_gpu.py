"""Installs Mesa's software Vulkan from conda-forge, for WebGPU's plug-in. Debian 12's is too old for that."""

import argparse
import asyncio
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def fetch(folder: Path) -> None:
    packages = await solve(["conda-forge"], ["mesa-lavapipe 26.2.*"], virtual_packages=VirtualPackage.detect())
    await install(packages, folder.resolve(), show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    asyncio.run(fetch(parser.parse_args().folder))
