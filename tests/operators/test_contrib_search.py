"""BeamSearch, GreedySearch, Sampling and WhisperBeamSearch choose ONNX Runtime's tokens."""

import ferrule
import numpy as np
import pytest
from contrib_oracle import check, evaluate

from bench.recipes.searches import TOKENS, VOCABULARY, encoder_and_decoder, gpt_decoder

PROMPTS = np.array([[5, 9, 14, 2], [0, 0, 7, 21], [0, 11, 6, 6]], np.int32)
GPT = {**TOKENS, "decoder": gpt_decoder()}
T5 = {**TOKENS, **encoder_and_decoder(hears=False), "model_type": 1, "decoder_start_token_id": 1}
WHISPER = {**TOKENS, **encoder_and_decoder(hears=True), "model_type": 2, "decoder_start_token_id": 1}


def number(value):
    return np.array([value], np.float32 if isinstance(value, float) else np.int32)


def beam_inputs(source, longest=14, shortest=1, beams=3, count=2, length_penalty=1.0, repetition_penalty=1.0):
    return [source, *map(number, (longest, shortest, beams, count, length_penalty, repetition_penalty))]


def allowed(seeded, *shape):
    return np.minimum(seeded.below(3, *shape, VOCABULARY), 1)


@pytest.mark.parametrize("attributes", [{}, {"no_repeat_ngram_size": 2}, {"init_decoder": gpt_decoder()}], ids=list)
@pytest.mark.parametrize("end", [3, 6, 17])
def test_greedy_search(attributes, end, seeded):
    attributes = GPT | attributes | {"eos_token_id": end}
    check("GreedySearch", [PROMPTS, number(16)], **attributes)
    check(
        "GreedySearch", [PROMPTS, number(16), number(9), number(1.4), allowed(seeded), allowed(seeded, 3)], **attributes
    )


def test_sequences_that_all_end_early_are_padded():
    """ONNX Runtime leaves that memory as it found it."""
    (sequences,) = evaluate(
        ferrule, "GreedySearch", [PROMPTS, number(30)], **GPT | {"eos_token_id": 8, "no_repeat_ngram_size": 2}
    )
    assert sequences.shape == (3, 30) and sequences[:, 5].any() and not sequences[:, 11:].any()


@pytest.mark.parametrize("end", [3, 8, 17])
@pytest.mark.parametrize("early_stopping", [0, 1])
@pytest.mark.parametrize(
    "options",
    [{}, {"beams": 1, "count": 1}, {"shortest": 9}, {"length_penalty": 2.0}, {"repetition_penalty": 1.5}],
    ids=list,
)
@pytest.mark.parametrize("model", [GPT, T5], ids=["gpt", "t5"])
def test_beam_search(model, options, early_stopping, end):
    attributes = model | {"early_stopping": early_stopping, "eos_token_id": end}
    check("BeamSearch", beam_inputs(PROMPTS, **options), (0, 1), **attributes)


def test_beam_search_with_masks(seeded):
    masks = [allowed(seeded), allowed(seeded, 3), (PROMPTS != 0).astype(np.int32)]
    check("BeamSearch", [*beam_inputs(PROMPTS), *masks], (0, 1), no_repeat_ngram_size=2, **GPT)


def test_the_scores_of_each_step():
    check("BeamSearch", beam_inputs(PROMPTS, longest=8), (0, 1, 2), **GPT)


@pytest.mark.parametrize("end", [3, 8, 17])
@pytest.mark.parametrize("beams", [1, 4])
def test_whisper(beams, end, seeded):
    inputs, attributes = beam_inputs(seeded.floats(2, 8, 5), beams=beams, count=1), WHISPER | {"eos_token_id": end}
    check("WhisperBeamSearch", inputs, (0, 1), **attributes)
    check("WhisperBeamSearch", [*inputs, allowed(seeded), None, None, PROMPTS[:2, 1:] + 1], (0, 1), **attributes)
    check("BeamSearch", inputs, (0, 1), **attributes)


@pytest.mark.parametrize("start", [[1, 2, 4], [1, 2, 4, 12]])
def test_whisper_with_timestamps(start, seeded):
    special = {
        "translate": 5,
        "transcribe": 4,
        "start_of_lm": 9,
        "no_speech": 10,
        "no_timestamps": 12,
        "beginning_timestamp": 13,
    }
    attributes = WHISPER | {f"{name}_token_id": token for name, token in special.items()} | {"eos_token_id": 8}
    inputs = [*beam_inputs(seeded.floats(2, 8, 5)), None, None, None, np.array([start] * 2, np.int32), number(1)]
    check("WhisperBeamSearch", inputs, (0, 1), **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"top_p": 1.0},
        {"top_p": 0.6},
        {"top_p": 0.6, "custom": 1},
        {"top_p": 0.9, "temperature": 0.5},
        {"top_p": 0.1, "min_tokens_to_keep": 3},
    ],
    ids=str,
)
def test_sampling(attributes):
    check(
        "Sampling",
        [PROMPTS, number(16), number(1), number(1.2), None, None, None, None, number(7)],
        **GPT,
        **attributes,
    )


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (beam_inputs(PROMPTS, longest=3), "max_length"),
        (beam_inputs(PROMPTS, beams=2, count=3), "num_return_sequences"),
        ([*beam_inputs(PROMPTS), np.ones(5, np.int32)], "vocab_mask"),
        (beam_inputs(PROMPTS + VOCABULARY), "out of|outside"),
    ],
)
def test_refusals(inputs, message):
    with pytest.raises(Exception, match=message):
        evaluate(ferrule, "BeamSearch", inputs, **GPT)
