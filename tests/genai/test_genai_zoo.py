"""What onnxruntime-genai's own builder exports, and real models. `pytest -m zoo -rP` shows the figures."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from built_models import FAMILIES, build, build_family
from runtimes import FORCED, PROMPT, assert_same, on_both

from bench.chat.models import genai_folder
from bench.speech import whisper_features

pytestmark = pytest.mark.zoo

ROOT = Path(__file__).parents[2]
# The builder takes 4-bit experts of gpt-oss only from its original checkpoints.
FORMS = [(name, form) for name in FAMILIES for form in ("fp32", "int4") if (name, form) != ("gpt-oss", "int4")]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("built")


@pytest.fixture(scope="module")
def results(root):
    jobs = {}
    for name, form in FORMS:
        build_family(name, form, root / f"{name}-{form}")
        jobs[name, form] = {"folder": root / f"{name}-{form}", "prompt": PROMPT, "forced": FORCED}
    return on_both(jobs)


@pytest.mark.parametrize(("name", "form"), [(name, form) for name, form in FORMS if name != "gemma4"])
def test_family(results, name, form):
    assert_same(results[name, form], is_quantized=form == "int4" or name.endswith("-cache"))


def test_gemma4(results, root):
    """ONNX Runtime refuses the activation of its experts, so the checkpoint is the oracle."""
    import torch
    import transformers

    found = results["gemma4", "fp32"][0]
    model = transformers.Gemma4ForConditionalGeneration.from_pretrained(root / "gemma4-fp32-checkpoint")
    ends = np.cumsum([len(PROMPT), *map(len, FORCED[:-1])]) - 1
    expected = model(torch.tensor(found["tokens"])).logits[0, ends].detach().numpy()
    assert_same((found, found | {"scores": expected.reshape(found["scores"].shape)}))


@pytest.mark.parametrize("beams", [1, 3])
def test_whisper(tmp_path, beams):
    build("openai/whisper-tiny", "fp32", tmp_path / "model")
    np.save(tmp_path / "features.npy", whisper_features())
    job = {
        "folder": tmp_path / "model",
        "features": tmp_path / "features.npy",
        "prompt": [[50258, 50259, 50359, 50363]],
    }
    pair = on_both({"job": job | {"search": {"num_beams": beams, "max_length": 40}}})["job"]
    assert_same(pair)
    assert len(pair[0]["tokens"][0]) > 10


def tokens_of(folder, text):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


def test_float32_gives_onnx_runtimes_tokens():
    folder = genai_folder("smollm2-float32")
    prompt = tokens_of(folder, "The ferry leaves at nine, and")
    assert_same(on_both({"job": {"folder": folder, "prompt": prompt, "search": {"max_length": 200}}})["job"])


@pytest.mark.parametrize("name", ["smollm2", "smollm2-qdq"])
def test_perplexity_in_four_bits(name):
    folder = genai_folder(name)
    tokens = tokens_of(folder, (ROOT / "docs" / "serving.md").read_text())[:1024]
    job = {
        "folder": folder,
        "prompt": tokens[:32],
        "forced": [[token] for token in tokens[32:]],
        "search": {"max_length": 1100},
    }

    def perplexity(result):
        scores = result["scores"].reshape(len(tokens) - 32, -1).astype(np.float64)
        return np.exp(np.mean(np.log(np.exp(scores).sum(1)) - scores[np.arange(len(scores)), tokens[32:]]))

    found, expected = map(perplexity, on_both({"job": job})["job"])
    print(f"perplexity {found:.2f}, and {expected:.2f} on ONNX Runtime")
    assert found < 1.01 * expected


def test_the_example_chats():
    command = [sys.executable, ROOT / "examples" / "chat" / "chat.py", genai_folder("smollm2")]
    answers = subprocess.check_output(command, input="What is the capital of France?\nAnd of Italy?\n", text=True)
    print(answers)
    assert "Paris" in answers and answers.count("> ") == 3
