import subprocess

import pytest


@pytest.fixture
def ferrule(build_folder, tmp_path, monkeypatch):
    """Runs the command in an empty working folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", **options}
        result = subprocess.run([build_folder / "bin/ferrule", *arguments], timeout=120, **options)
        assert result.returncode == code, result.stderr
        return result

    return run
