"""Installs packages from conda-forge into a folder, for tools that Debian lacks or has too old."""

import argparse
import asyncio
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def fetch(folder: Path, wanted: list[str]) -> None:
    packages = await solve(["conda-forge"], wanted, virtual_packages=VirtualPackage.detect())
    await install(packages, folder.resolve(), show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("packages", nargs="+", metavar="PACKAGE", help='such as "actionlint 1.7.*"')
    options = parser.parse_args()
    asyncio.run(fetch(options.folder, options.packages))
