"""These run only with a GPU or the stand-in: see `make test-cuda`."""

from on_gpu import CASES, HAS_GPU

collect_ignore_glob = [] if HAS_GPU and CASES.exists() else ["*.py"]
