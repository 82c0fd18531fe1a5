"""Installs packages from conda-forge into a folder, for tools that Debian lacks or has too old."""

import argparse
import asyncio
from pathlib import Path

from rattler import GenericVirtualPackage, PackageName, Platform, Version, VirtualPackage, install, solve
from rattler.package import BuildString


def virtual(name: str, version: str) -> GenericVirtualPackage:
    return GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))


async def fetch(folder: Path, wanted: list[str], platform: Platform) -> None:
    is_native = platform == Platform.current()
    # Another platform runs under an emulator, on the old glibc that the packages are built for.
    system = VirtualPackage.detect() if is_native else [virtual("__glibc", "2.28"), virtual("__win", "10")]
    packages = await solve(["conda-forge"], wanted, platforms=[platform, "noarch"], virtual_packages=system)
    await install(packages, folder.resolve(), platform=platform, show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("packages", nargs="+", metavar="PACKAGE", help='such as "actionlint 1.7.*"')
    parser.add_argument("--platform", type=Platform, default=Platform.current(), help="such as linux-aarch64")
    options = parser.parse_args()
    asyncio.run(fetch(options.folder, options.packages, options.platform))
