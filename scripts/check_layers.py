"""Checks that includes only point down the layers of docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# What each folder of src/ stands on. A folder that is not listed has only the public API.
LAYERS: dict[str, list[str]] = {
    "os": [],
    "base": ["os"],
    "graph": ["base"],
    "ops": ["graph"],
    "onnx": ["ops"],
    "passes": ["ops"],
    "placement": ["passes"],
    "exec": ["ops"],
    "kernels": ["base"],
    "cpu": ["exec", "kernels", "passes"],
    "cuda": ["cpu", "placement"],
    "wrap": ["onnx", "passes"],
    "session": ["onnx", "placement", "cpu"],
    "ort": ["cuda", "session", "wrap"],
    "cli": ["os"],
}
# What the code outside src/ stands on, besides the public API.
CLIENTS: dict[str, list[str]] = {
    "include": [],
    "examples": [],
    "python": ["ort", "ops", "base"],
    "java": ["ort", "os"],
    "web/native": ["session", "base"],
}
# It only declares ONNX Runtime's C interface, through which the command calls another library.
FOR_ANYONE = {"ort/api.h"}
INCLUDE = re.compile(r'\s*#\s*(?:include|define\s+HWY_TARGET_INCLUDE)\s*["<]([^">]+)[">]')


def reach(layer: str) -> set[str]:
    return {layer}.union(*(reach(lower) for lower in LAYERS.get(layer, [])))


def violations(root: Path) -> Iterator[str]:
    parts = [folder for folder in (root / "src").iterdir() if folder.is_dir()]
    allowed = {folder: reach(folder.name) for folder in sorted(parts)}
    allowed.update({root / name: set(layers) for name, layers in CLIENTS.items()})
    for folder, layers in allowed.items():
        forbidden = {part.name for part in parts} - layers
        for path in sorted([*folder.rglob("*.h"), *folder.rglob("*.cpp")]):
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
                match = INCLUDE.match(line)
                if match and match[1] not in FOR_ANYONE and match[1].split("/")[0] in forbidden | {".."}:
                    yield f"{path.relative_to(root)}:{number}: {folder.name} may not include {match[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(ROOT)) or None)
