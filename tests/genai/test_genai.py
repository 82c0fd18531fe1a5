"""onnxruntime-genai gives on ferrule what it gives on ONNX Runtime, for tiny models of each kind of layer."""

import os
import subprocess
import sys

import ferrule
import numpy as np
import pytest
from runtimes import FORCED, PROMPT, assert_same, generate, on_both

from bench.recipes.decoders import Decoder, write_decoder

DECODERS = {
    "llama": Decoder(),
    "qwen2": Decoder("qwen2", has_biases=True),
    "qwen3": Decoder("qwen3", normalizes_heads=True),
    "qwen3.5": Decoder("qwen3_5_text", layers=("linear_attention", "full_attention"), normalizes_heads=True),
    "phi": Decoder("phi", key_heads=4, rotated_share=0.5, has_biases=True, has_gate=False),
    "gemma2": Decoder("gemma2", layers=("sliding_attention", "full_attention"), softcap=5.0),
    "lfm2": Decoder("lfm2", layers=("conv", "full_attention"), normalizes_heads=True),
    "experts": Decoder("gptoss", experts=4, inner=64),
    "adapted": Decoder(takes_adapters=True),
}
FORMS = [(name, form) for name in DECODERS for form in ("float32", "4bit")] + [("llama", "4bit-qdq")]
SEARCHES = {
    "greedy": {},
    "separate caches": {"past_present_share_buffer": False},
    "beams": {"num_beams": 3, "past_present_share_buffer": False},
    "sampled": {"do_sample": True, "top_k": 5, "random_seed": 1},
    "padded batch": {"batch_size": 2},
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("decoders")
    for name, form in FORMS:
        write_decoder(DECODERS[name], form, root / name / form)
    return root


@pytest.fixture(scope="module")
def results(folders):
    jobs = {(name, form): {"folder": folders / name / form, "prompt": PROMPT, "forced": FORCED} for name, form in FORMS}
    for name in DECODERS:
        jobs[name] = {"folder": folders / name / "float32", "prompt": PROMPT, "search": {"max_length": 80}}
    for name, search in SEARCHES.items():
        prompt = [PROMPT, [*PROMPT[:9], *[0] * 12]] if "batch_size" in search else PROMPT
        jobs[name] = jobs["llama"] | {"prompt": prompt, "search": {"max_length": 50, **search}}
    random, adapter = np.random.default_rng(0), ferrule.AdapterFormat()
    shapes = {"lora_A.0": (192, 4), "lora_B.0": (4, 128)}
    arrays = {name: random.standard_normal(shape, np.float32) * 0.2 for name, shape in shapes.items()}
    adapter.set_parameters({name: ferrule.OrtValue.ortvalue_from_numpy(array) for name, array in arrays.items()})
    adapter.export_adapter(folders / "tiny.onnx_adapter")
    jobs["with adapter"] = jobs["adapted", "float32"] | {"adapter": folders / "tiny.onnx_adapter"}
    return on_both(jobs)


@pytest.mark.parametrize(("name", "form"), FORMS)
def test_scores(results, name, form):
    assert_same(results[name, form], is_quantized=form != "float32")


@pytest.mark.parametrize("name", [*DECODERS, *SEARCHES])
def test_tokens(results, name):
    assert_same(results[name])
    assert len(results[name][0]["tokens"][0]) > len(PROMPT) + 5


def test_an_adapter_changes_the_scores(results):
    assert_same(results["with adapter"])
    assert np.abs(results["with adapter"][0]["scores"] - results["adapted", "float32"][0]["scores"]).max() > 0.1


def test_a_prompt_past_the_capacity_is_an_error(folders):
    job = {"folder": folders / "llama" / "4bit", "prompt": PROMPT, "search": {"max_length": 20}}
    assert "max length" in generate("ferrule", [job])[0]["error"].replace("_", " ")


def test_replacing_too_late_is_not_silent():
    code = "import onnxruntime_genai, ferrule; ferrule.replace_onnxruntime()"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    assert "onnxruntime_genai is already imported" in errors


C_CLIENT = """
import ctypes, importlib.util, sys
package = importlib.util.find_spec("onnxruntime_genai").submodule_search_locations[0]
genai = ctypes.CDLL(package + "/libonnxruntime-genai.so")
genai.OgaGenerator_GetSequenceCount.restype = ctypes.c_size_t
model, parameters, generator = (ctypes.c_void_p() for _ in range(3))
assert not genai.OgaCreateModel(sys.argv[1].encode(), ctypes.byref(model))
assert not genai.OgaCreateGeneratorParams(model, ctypes.byref(parameters))
assert not genai.OgaCreateGenerator(model, parameters, ctypes.byref(generator))
assert not genai.OgaGenerator_AppendTokens(generator, (ctypes.c_int32 * 2)(5, 6), ctypes.c_size_t(2))
assert not any(genai.OgaGenerator_GenerateNextToken(generator) for _ in range(3))
print(genai.OgaGenerator_GetSequenceCount(generator, ctypes.c_size_t(0)))
print(*{line.split()[-1] for line in open("/proc/self/maps") if "/libonnxruntime.so" in line})
genai.OgaDestroyGenerator(generator), genai.OgaDestroyGeneratorParams(parameters), genai.OgaDestroyModel(model)
genai.OgaShutdown()
"""


@pytest.mark.parametrize("variable", ["ORT_LIB_PATH", "LD_LIBRARY_PATH"])
def test_its_c_library_runs_on_ferrules(folders, build_folder, variable):
    library = build_folder / "lib" / "ferrule" / "libonnxruntime.so.1"
    environment = os.environ | {variable: str(library if variable == "ORT_LIB_PATH" else library.parent)}
    command = [sys.executable, "-c", C_CLIENT, folders / "llama" / "4bit"]
    assert subprocess.check_output(command, env=environment, text=True).splitlines() == ["5", str(library)]
