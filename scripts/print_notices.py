"""Prints the notices of everything that the release packages hold and others wrote. --web is for the npm package."""

import re
import sys
from importlib.metadata import distribution
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# A library that is added to cmake/dependencies.cmake is found there by its package.
DEPENDENCY = re.compile(r"^ *ferrule_find_\w+\(.* (\S+-dev)\b", re.MULTILINE)
# It only points to the real package.
REAL_PACKAGES = {"libjpeg-dev": "libjpeg62-turbo-dev"}
APACHE = "/usr/share/common-licenses/Apache-2.0"

PREFACE = """ferrule contains the software that is named below, under the terms given for each.
Debian's notices cover whole source packages, with files that ferrule does not contain.

This software is based in part on the work of the Independent JPEG Group.
It contains parts of libstdc++ and libgcc, under the GCC Runtime Library Exception."""


def installed_file(package: str, name: str) -> str:
    """The first of that name in a Python package."""
    return next(file for file in distribution(package).files or [] if file.name == name).read_text("utf-8")


def notices() -> dict[str, str]:
    named = DEPENDENCY.findall((ROOT / "cmake/dependencies.cmake").read_text())
    packages = sorted({REAL_PACKAGES.get(package, package) for package in named})
    texts = {package: Path("/usr/share/doc", package, "copyright").read_text("utf-8") for package in packages}
    texts["ggml"] = (ROOT / "src/ops/quantize/codebooks.license").read_text()
    texts["nanobind (in the wheel)"] = installed_file("nanobind", "LICENSE")
    texts["robin-map (in the wheel)"] = installed_file("nanobind", "robin_map.h").partition("#ifndef")[0]
    texts["NumPy's headers (in the wheel)"] = installed_file("numpy", "LICENSE.txt").partition("\n----")[0]
    if "--web" in sys.argv:
        (emscripten,) = (ROOT / "build/emscripten/lib").glob("emscripten-*")
        parts = {
            "Emscripten": "LICENSE",
            "musl": "system/lib/libc/musl/COPYRIGHT",
            "libc++": "system/lib/libcxx/LICENSE.TXT",
        }
        texts = {name: text for name, text in texts.items() if "wheel" not in name}
        texts |= {name: (emscripten / path).read_text("utf-8") for name, path in parts.items()}
    # Debian's notices refer to it by this path.
    texts[APACHE] = Path(APACHE).read_text()
    return texts


if __name__ == "__main__":
    print(
        PREFACE, *(f"{'=' * 80}\n{name}\n{'=' * 80}\n\n{text.strip()}" for name, text in notices().items()), sep="\n\n"
    )
