"""What the fast precision does to the answers of real models. `pytest -m zoo -rP` shows the figures."""

import ferrule
import numpy as np
import pytest
from peers import model_path

from bench.speech import whisper_features

pytestmark = pytest.mark.zoo

SENTENCES = [
    "The ferry leaves at nine, and the crossing takes about two hours.",
    "Please bring a coat, as it may rain in the afternoon.",
    "How do I reset the password of my account?",
    "The committee postponed its decision until the new budget had been published.",
    "Water boils at a lower temperature high in the mountains, because the air is thinner there.",
    "She opened the letter, read it twice, and put it back in the drawer without a word.",
    "Prices rose by 3.4% in March, faster than most economists had expected.",
    "A compiler translates a program into instructions that the processor can run.",
    "No.",
    "After the storm the streets were full of branches, and the children built a fort out of them before anyone came.",
]


def sessions(model):
    options = (ferrule.SessionOptions(precision=precision) for precision in ("exact", "fast"))
    return [ferrule.InferenceSession(model_path(model), each) for each in options]


def tokenizer(name):
    return pytest.importorskip("transformers").AutoTokenizer.from_pretrained(name)


def empty_cache(session):
    past = [value for value in session.get_inputs() if value.name.startswith("past.")]
    return {value.name: np.zeros((1, value.shape[1], 0, value.shape[3]), np.float32) for value in past}


@pytest.mark.parametrize("batch", [1, len(SENTENCES)])
def test_minilm_embeddings_keep_their_direction(batch):
    encode = tokenizer("sentence-transformers/all-MiniLM-L6-v2")
    starts = range(0, len(SENTENCES), batch)
    feeds = [dict(encode(SENTENCES[start : start + batch], padding=True, return_tensors="np")) for start in starts]

    def embeddings(session):
        sums = np.vstack([(session.run(None, feed)[0] * feed["attention_mask"][..., None]).sum(1) for feed in feeds])
        return sums / np.linalg.norm(sums.astype(np.float64), axis=1, keepdims=True)

    exact, fast = map(embeddings, sessions("minilm"))
    cosine = (exact * fast).sum(1).min()
    print(f"least cosine of {len(SENTENCES)} sentences: {cosine:.8f}")
    assert cosine >= 0.9999


def test_whisper_gives_the_same_transcript():
    transcribe_english, end, most_tokens = [50258, 50259, 50359, 50363], 50257, 60
    features = whisper_features()

    def transcript(encoder, decoder):
        (encoded,) = encoder.run(None, {"features": features})
        tokens, ids, cache = [], transcribe_english, empty_cache(decoder)
        while len(tokens) < most_tokens and ids != [end]:
            logits, *present = decoder.run(None, {"input_ids": np.array([ids]), "encoded": encoded, **cache})
            ids, cache = [int(logits[0, -1].argmax())], dict(zip(cache, present, strict=True))
            tokens += ids
        return tokens

    exact, fast = map(transcript, sessions("whisper-encoder"), sessions("whisper-decoder"))
    text = tokenizer("openai/whisper-tiny").decode(exact, skip_special_tokens=True)
    print(f"{len(exact)} tokens:{text}")
    assert "bring a" in text and fast == exact


def test_gpt2_perplexity_hardly_moves():
    ids = tokenizer("openai-community/gpt2")(" ".join(SENTENCES), return_tensors="np")["input_ids"]

    def perplexity(session):
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), **empty_cache(session)}
        logits = session.run(["logits"], feed)[0][0, :-1].astype(np.float64)
        logits -= logits.max(1, keepdims=True)
        return np.exp(np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), ids[0, 1:]]))

    exact, fast = map(perplexity, sessions("gpt2"))
    print(f"perplexity of {ids.size} tokens: {exact:.4f} exact, {fast:.4f} fast, {fast / exact - 1:+.4%}")
    assert abs(fast / exact - 1) < 0.005
