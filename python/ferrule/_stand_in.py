import importlib
import importlib.machinery
import importlib.util
import os
import sys
import types
import warnings
from typing import Any

import ferrule
from ferrule import _core

_NAME = "onnxruntime"
_STATE = "ferrule.capi.onnxruntime_pybind11_state"
_SUBMODULES = {
    "backend": "ferrule.backend",
    "capi": "ferrule.capi",
    "capi.onnxruntime_pybind11_state": _STATE,
    "capi._pybind_state": _STATE,
    "capi.onnxruntime_inference_collection": _STATE,
}


class _StandIn(types.ModuleType):
    """ferrule, but for `__version__`, which packages compare with ONNX Runtime's releases."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(ferrule, name)


def replace_onnxruntime() -> None:
    """Makes `import onnxruntime` give ferrule in this process. Call it before importing the packages that use it."""
    imported = sys.modules.get(_NAME)
    if isinstance(imported, _StandIn):
        return
    if "onnxruntime_genai" in sys.modules:
        warnings.warn("onnxruntime_genai is already imported, and goes on using ONNX Runtime.", stacklevel=2)
    if imported is not None:
        warnings.warn("onnxruntime is already imported: the modules that imported it go on using it.", stacklevel=2)
    installed = getattr(imported, "__spec__", None) if imported else importlib.util.find_spec(_NAME)
    for name in [name for name in sys.modules if name.partition(".")[0] == _NAME]:
        del sys.modules[name]

    module = _StandIn(_NAME, ferrule.__doc__)
    spec = importlib.machinery.ModuleSpec(_NAME, None, origin=ferrule.__file__, is_package=True)
    # An installed ONNX Runtime's tools (quantization, transformers, datasets) are still found, and use ferrule.
    folders = list(installed and installed.submodule_search_locations or [])
    # onnxruntime-genai takes its C library from the first folder.
    spec.submodule_search_locations = [os.path.join(os.path.dirname(_core.__file__), "_abi"), *folders]
    vars(module).update(
        {name: getattr(ferrule, name) for name in ferrule.__all__},
        __spec__=spec,
        __path__=folders,
        __file__=ferrule.__file__,
        __version__=ferrule.get_version_string(),
    )
    for name, target in _SUBMODULES.items():
        sys.modules[f"{_NAME}.{name}"] = importlib.import_module(target)
    sys.modules[_NAME] = module
