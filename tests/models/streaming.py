import numpy as np


def stream(session, audio, rate, rate_shape):
    """The probability of speech that a session of Silero VAD gives for each step of the audio."""
    step = 512 * rate // 16000
    if "state" in [value.name for value in session.get_inputs()]:
        context, states = step // 8, {"state": np.zeros((2, 1, 128), np.float32)}
    else:
        context, states = 0, {name: np.zeros((2, 1, 64), np.float32) for name in "hc"}
    audio = np.pad(audio, (context, 0))
    probabilities = []
    for end in range(context + step, len(audio) + 1, step):
        feed = {"input": audio[None, end - step - context : end], "sr": np.full(rate_shape, rate), **states}
        probability, *following = session.run(None, feed)
        states = dict(zip(states, following, strict=True))
        probabilities.append(probability.item())
    return np.array(probabilities)
