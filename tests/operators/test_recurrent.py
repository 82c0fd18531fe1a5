"""RNN, GRU and LSTM. onnx's evaluator ignores most of their attributes, so the equations are written out here."""

import numpy as np
from harness import fuzz

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
# Each with the number of parameters that it takes.
ACTIVATIONS = {
    "Sigmoid": (0, lambda x: 1 / (1 + np.exp(-x))),
    "Tanh": (0, np.tanh),
    "Relu": (0, lambda x: np.maximum(x, 0)),
    "Softsign": (0, lambda x: x / (1 + abs(x))),
    "Softplus": (0, lambda x: np.logaddexp(x, 0)),
    "LeakyRelu": (1, lambda x, a: np.where(x >= 0, x, a * x)),
    "ThresholdedRelu": (1, lambda x, a: np.where(x >= a, x, 0)),
    "Elu": (1, lambda x, a: np.where(x >= 0, x, a * np.expm1(x))),
    "Affine": (2, lambda x, a, b: a * x + b),
    "ScaledTanh": (2, lambda x, a, b: a * np.tanh(b * x)),
    "HardSigmoid": (2, lambda x, a, b: np.clip(a * x + b, 0, 1)),
}


def draw_activations(draw, directions, attributes):
    names = DEFAULTS[draw.op] * directions
    if draw.chance(0.4):
        names = attributes["activations"] = [draw.choice(sorted(ACTIVATIONS)) for _ in names]
    functions = []
    for name in names:
        count, function = ACTIVATIONS[name]
        parameters = [draw.randint(1, 7) / 8 for _ in range(count)]
        for key, parameter in zip(["activation_alpha", "activation_beta"], parameters, strict=False):
            attributes.setdefault(key, []).append(parameter)
        functions.append(lambda x, function=function, parameters=parameters: function(x, *parameters))
    return functions


def advance(op, attributes, functions, from_input, recurrence, bias, peepholes, h, c):
    def gate(index, total):
        return functions[index](np.clip(total, -attributes.get("clip", np.inf), attributes.get("clip", np.inf)))

    x, r, b = (np.split(whole, GATES[op]) for whole in (from_input, recurrence, bias))
    sums = [x[gate] + r[gate] @ h + b[gate] for gate in range(GATES[op])]
    if op == "RNN":
        return gate(0, sums[0]), c
    if op == "GRU":
        update, reset = gate(0, sums[0]), gate(0, sums[1])
        from_state = reset * (r[2] @ h + b[2]) if attributes.get("linear_before_reset") else r[2] @ (reset * h) + b[2]
        return (1 - update) * gate(1, x[2] + from_state) + update * h, c
    p = np.split(peepholes, 3)
    admit = gate(0, sums[0] + p[0] * c)
    c = (1 - admit if attributes.get("input_forget") else gate(0, sums[2] + p[2] * c)) * c + admit * gate(1, sums[3])
    return gate(0, sums[1] + p[1] * c) * functions[2](c), c


@fuzz("RNN", "GRU", "LSTM")
def test_recurrent(draw):
    dtype, steps, batch, features = draw.dtype(), draw.randint(1, 4), draw.size(False), draw.size(False)
    size, direction = draw.choice([1, 2, 3, 5, 18]), draw.choice(["forward", "reverse", "bidirectional"])
    directions, width = 2 if direction == "bidirectional" else 1, GATES[draw.op] * size
    attributes = {"hidden_size": size, "direction": direction}
    attributes |= draw.optional(
        **{flag: draw.randint(0, 1) for flag in ("layout", "input_forget", "linear_before_reset")}
    )
    attributes |= {"clip": 0.375} if draw.chance(0.3) else {}
    functions = np.split(np.array(draw_activations(draw, directions, attributes)), directions)

    state = [directions, batch, size]
    shapes = [steps, batch, features], [directions, width, features], [directions, width, size], [directions, 2 * width]
    shapes += [batch], state, state, [directions, 3 * size]
    given = [index < 3 or (index < len(draw.schema.inputs) and draw.chance(0.6)) for index in range(8)]
    inputs = [
        draw.tensor(dtype, shape, -0.5, 0.5) if wanted else None for shape, wanted in zip(shapes, given, strict=True)
    ]
    x, w, r, bias, _, h, c, peepholes = (
        np.zeros(shape) if v is None else v.astype(np.float64) for shape, v in zip(shapes, inputs, strict=True)
    )
    lengths = draw.tensor(np.int32, [batch], 0 if given[4] else steps, steps)
    inputs[4] = lengths if given[4] else None

    y = np.zeros([steps, *state])
    h[:, lengths == 0] = c[:, lengths == 0] = 0
    for d, item in np.ndindex(directions, batch):
        for time in range(lengths[item])[:: -1 if d == 1 or direction == "reverse" else 1]:
            from_input = w[d] @ x[time, item] + bias[d, :width]
            weights = r[d], bias[d, width:], peepholes[d]
            h[d, item], c[d, item] = advance(
                draw.op, attributes, functions[d], from_input, *weights, h[d, item], c[d, item]
            )
            y[time, d, item] = h[d, item]
    if attributes.get("layout"):
        y, h, c = y.transpose(2, 0, 1, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)
        inputs = [
            v.swapaxes(0, 1).copy() if index in (0, 5, 6) and given[index] else v for index, v in enumerate(inputs)
        ]
    expected = [output.astype(dtype) for output in (y, h, c)][: draw.randint(1, len(draw.schema.outputs))]
    return draw.case(inputs, attributes, outputs=len(expected), expected=expected)
