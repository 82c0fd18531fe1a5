"""One npm project on ferrule's package and one on onnxruntime-web, for the tests and the benchmark."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from bench.models import ROOT

SOURCES = ROOT / "tests" / "web" / "project"
THEIR_VERSION = "1.31.1"


class Project:
    def __init__(self, runtime: str) -> None:
        self.folder = ROOT / "build" / "web-projects" / runtime
        shutil.copytree(SOURCES, self.folder, dirs_exist_ok=True)
        if runtime == "ferrule":
            (package,) = (ROOT / "build" / "packages").glob("ferrule-web-*.tgz")
            shutil.copy(package, self.folder / "ferrule-web.tgz")
            for stale in ("onnxruntime-web", ".vite"):
                shutil.rmtree(self.folder / "node_modules" / stale, ignore_errors=True)
        else:
            manifest = self.folder / "package.json"
            manifest.write_text(manifest.read_text().replace("file:ferrule-web.tgz", THEIR_VERSION))
        # A script of onnxruntime-node would download a GPU build.
        self.output("npm", "install", "--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund")

    def output(self, *command: str) -> str:
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=600, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stdout[-2000:] + done.stderr[-3000:])
        return done.stdout

    def serve(self, name: str, file: Path) -> None:
        link = self.folder / "public" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(file)

    def run(self, place: str, script: str, **arguments: Any) -> Any:
        """`place` is "node", or one of the ways in which browse.js serves a page."""
        command = ["in_node.js"] if place == "node" else ["browse.js", place]
        return json.loads(self.output("node", *command, script, json.dumps(arguments)).splitlines()[-1])
