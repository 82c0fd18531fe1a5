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


def in_zoo(model):
    return pytest.param(model, marks=pytest.mark.zoo)


@pytest.mark.parametrize("model", ["minilm", in_zoo("minilm-fused")])
def test_minilm_on_padded_batches_of_changing_length(model):
    peers, random = Peers(model), np.random.default_rng(0)
    for lengths in [(16,), (5, 23, 11), (2,), (128, 40), (7, 7, 3, 6), (16,), (61, 67)]:
        peers.check(padded_batch(random, lengths))


@pytest.mark.parametrize("model", ["minilm-int8", in_zoo("minilm-int8-saved")])
def test_dynamically_quantised_minilm(model):
    check_quantized(model, "minilm", padded_batch(np.random.default_rng(0), (40, 17)))


@pytest.mark.parametrize("model", ["resnet50-unfused", in_zoo("resnet50")])
def test_resnet50(model):
    peers, random = Peers(model), np.random.default_rng(0)
    for batch in (1, 2):
        peers.check(image(224, 224)(random, batch))


@pytest.mark.parametrize("model", [in_zoo("resnet50-qdq"), in_zoo("resnet50-qoperator")])
def test_statically_quantised_resnet50(model):
    check_quantized(model, "resnet50", image(224, 224)(np.random.default_rng(0), 1))
