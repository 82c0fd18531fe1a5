"""Each failure is an error, and the process lives."""

import shutil
import subprocess

import ferrule
import numpy as np
import pytest
from on_gpu import ROOT, in_new_process, load, needs_stand_in, session

FALL_BACK = """
made = ferrule.InferenceSession(load("model", "layer"), providers=[CUDA, CPU])
print(made.get_providers(), made.run(None, {"x": np.zeros((9, 64), np.float32)})[0].sum())
"""


def test_an_index_out_of_range():
    made = session(load("model", "lookup"), alone=True)
    good = made.run(None, {"i": np.array([4, -5])})[0]
    for _ in range(3):
        with pytest.raises(
            ferrule.errors.InvalidArgument, match="Gather node 'words': index 5 is out of range for a size of 5"
        ):
            made.run(None, {"i": np.array([0, 5])})
        np.testing.assert_array_equal(made.run(None, {"i": np.array([4, 0])})[0], good)


def test_a_division_by_zero():
    made, a = session(load("model", "quotient"), alone=True), np.array([7, -(2**31)], np.int32)
    with pytest.raises(ferrule.errors.Error, match="division by zero"):
        made.run(None, {"a": a, "b": np.array([1, 0], np.int32)})
    assert made.run(None, {"a": a, "b": np.array([2, -1], np.int32)})[0].tolist() == [3, -(2**31)]


def outer(size):
    return {"a": np.ones((size, 1), np.float32), "b": np.ones(size, np.float32)}


def test_the_memory_limit():
    made = session(load("model", "outer"), gpu_mem_limit=1 << 20)
    with pytest.raises(ferrule.errors.Error, match="gpu_mem_limit, which is 1048576"):
        made.run(None, outer(1000))
    assert made.run(None, outer(4))[0] == pytest.approx(16 * made.run(None, outer(1))[0])


def test_a_tensor_too_large_for_the_kernels():
    with pytest.raises(ferrule.errors.Error, match=r"sizes below 2\^31, found 2500000000"):
        session(load("model", "outer")).run(None, outer(50_000))


@needs_stand_in
def test_out_of_memory():
    code = """
made = session(load("model", "outer"))
for size in (4000, 3):
    try:
        print(made.run(None, {"a": np.zeros((size, 1), np.float32), "b": np.ones(size, np.float32)})[0] == 0)
    except ferrule.errors.Error as error:
        print(error)
"""
    refusal, result = in_new_process(code, STAND_IN_MEMORY=str(16 << 20)).splitlines()
    assert "CUDA_ERROR_OUT_OF_MEMORY" in refusal and result == "True"


@needs_stand_in
def test_a_lost_device():
    code = """
made, feed = session(load("model", "layer")), {"x": np.zeros((9, 64), np.float32)}
for _ in range(3):
    made.run(None, feed)
DRIVER.stand_in_lose_device()
with pytest.raises(ferrule.errors.Error, match="the GPU's driver could not"):
    made.run(None, feed)
del made
"""
    assert "['CPUExecutionProvider'] 0.0" in in_new_process(code + FALL_BACK)


@needs_stand_in
@pytest.mark.parametrize(("version", "first"), [("70", "CPU"), ("75", "CUDA"), ("120", "CUDA")])
def test_other_generations(version, first):
    assert f"['{first}ExecutionProvider'" in in_new_process(FALL_BACK, STAND_IN_VERSION=version)


PLANTED = {
    "missing barrier": (
        "rows.cuh",
        "partials[warp()] = value;\n  __syncthreads();",
        "partials[warp()] = value;",
        "softmax",
    ),
    "overrun": ("product.cuh", "row >= p.rows || column", "row > p.rows || column", "product_float32_32"),
}


@needs_stand_in
@pytest.mark.skipif(not (ROOT / "src").exists(), reason="it compiles the kernels' sources")
@pytest.mark.parametrize("fault", PLANTED)
def test_the_self_check_finds_a_planted_fault(fault, tmp_path):
    file, right, wrong, kernel = PLANTED[fault]
    source = shutil.copytree(ROOT / "src/cuda/kernels", tmp_path / "cuda/kernels") / file
    assert source.read_text().count(right) == 1
    source.write_text(source.read_text().replace(right, wrong))
    settings = [f"-DKERNEL_ROOT={tmp_path}", f"-DCUDA_ROOT={ROOT}/build/nvcc/nvidia/cu13"]
    subprocess.run(
        ["cmake", "-S", ROOT / "src/cuda/kernels", "-B", tmp_path / "build", "-GNinja", *settings], check=True
    )
    subprocess.run(["cmake", "--build", tmp_path / "build", "--target", "stand_in"], check=True)
    printed = in_new_process(FALL_BACK, LD_LIBRARY_PATH=f"{tmp_path}/build/stand_in:{ROOT}/build/cuda")
    assert f"the kernel {kernel} fails its check" in printed and "['CPUExecutionProvider'] 0.0" in printed
