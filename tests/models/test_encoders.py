"""A text encoder and an image classifier, with trained weights."""

import numpy as np
import pytest
from peers import Peers, check_quantized

from bench.rows import image


def padded_batch(random, lengths):
    start_token, end_token = 101, 102
    ids = np.zeros((len(lengths), max(lengths)), np.int64)
    for row, length in zip(ids, lengths, strict=True):
        row[:length] = [start_token, *random.integers(1996, 20000, length - 2), end_token]
    return {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def test_minilm_on_padded_batches_of_changing_length():
    peers, random = Peers("minilm"), np.random.default_rng(0)
    for lengths in [(16,), (5, 23, 11), (2,), (128, 40), (7, 7, 3, 6), (16,), (61, 67)]:
        peers.check(padded_batch(random, lengths))


def test_dynamically_quantised_minilm():
    check_quantized("minilm-int8", "minilm", padded_batch(np.random.default_rng(0), (40, 17)))


@pytest.mark.parametrize("model", ["resnet50-unfused", pytest.param("resnet50", marks=pytest.mark.zoo)])
def test_resnet50(model):
    peers, random = Peers(model), np.random.default_rng(0)
    for batch in (1, 2):
        peers.check(image(224, 224)(random, batch))
