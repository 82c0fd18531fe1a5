"""The steps after a model, against NumPy, on ferrule and on ONNX Runtime."""

from pathlib import Path

import ferrule
import numpy as np
import pytest
from wrap_support import RUNTIMES, constant, expect, identity, make_model, noise, pixels, run, signature, value, wrap

from onnx import helper

LABELS = ["tench", "great white shark, man-eater", "", "crème brûlée 🍮"]


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@pytest.mark.parametrize("opset", [7, 12, 13])
@pytest.mark.parametrize("step, axis", [("softmax", -1), ("softmax=1", 1), ("softmax=axis=-3", 0)])
def test_softmax(opset, step, axis):
    model = wrap(identity(np.float32, ["n", 4, 5], opset), post=step)
    assert signature(model.graph.output) == {"y": ["n", 4, 5]}
    expect(softmax(noise(2, 4, 5), axis), noise(2, 4, 5), atol=1e-6)


def test_classes_after_a_global_pool():
    wrap(identity(np.float32, [1, 4, 1, 1], 9), post="softmax")
    expect(softmax(noise(1, 4, 1, 1), 1), noise(1, 4, 1, 1), atol=1e-6)


@pytest.mark.parametrize("opset", [7, 13])
@pytest.mark.parametrize(
    "declared, step, shape",
    [([1, 6, 1, 1], "squeeze", [6]), (["n", 6], "squeeze", [6]), (["n", 6, 1], "squeeze", [1, 6])]
    + [([1, 6, 1, 1], "squeeze=-1,0", [6, 1]), (["n", 6, 1], "squeeze=0", [6, 1])],
)
def test_squeeze(opset, declared, step, shape):
    wrap(identity(np.float32, declared, opset), post=step)
    x = noise(6)
    expect(x.reshape(shape), x.reshape([1 if size == "n" else size for size in declared]))


@pytest.mark.parametrize("low, high", [(0, 1), (-1, 1), (0, 255)])
def test_a_picture_out(low, high):
    wrap(identity(np.float32, [1, 3, "h", "w"], 9), post=["squeeze=0", "channels-last", f"to-bytes={low},{high}"])
    levels = np.arange(-30, 300, dtype=np.float32).reshape(3, 10, 11) + np.float32([0.4, 0.6, 0])[:, None, None]
    x = levels / 255 * (high - low) + low
    expect(np.rint(levels).clip(0, 255).astype(np.uint8).transpose(1, 2, 0), x[None])


def test_an_output_whose_rank_only_the_graph_tells():
    nodes = [helper.make_node("Relu", ["x"], ["y"])]
    model = make_model(nodes, [value("x", np.float32, [3, 4, 5])], [value("y", np.float32, None)])
    assert signature(wrap(model, post="channels-last").graph.output) == {"y": [4, 5, 3]}


def test_one_of_several_outputs_that_another_node_reads():
    nodes = [helper.make_node("Neg", ["x"], ["scores"]), helper.make_node("Neg", ["scores"], ["b"])]
    model = make_model(nodes, [value("x", np.float32, [5])], [value(name, np.float32, [5]) for name in ("scores", "b")])
    with pytest.raises(ferrule.errors.InvalidArgument, match="which output"):
        wrap(model, post="softmax")
    x = noise(5)
    wrap(model, post="softmax", output="scores")
    for found in (run(runtime, x) for runtime in RUNTIMES):
        np.testing.assert_allclose([found["scores"], found["b"]], [softmax(-x, 0), x], atol=1e-6)
    assert list(signature(wrap(model, post="top-k=2", output="b").graph.output)) == ["scores", "scores_1", "indices"]
    assert list(signature(wrap(model, post="top-k=2", output="scores").graph.output)) == ["scores", "indices", "b"]


@pytest.mark.parametrize(
    "start, newline, end, encoding",
    [
        ("", "\n", "\n", "utf-8"),
        ("", "\n", "", "utf-8"),
        ("", "\r\n", "\r\n\r\n", "utf-8"),
        ("", " \r", "\n \n", "utf-8"),
    ]
    + [("\ufeff", "\r\n", "\r\n", encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")],
    ids=ascii,
)
@pytest.mark.parametrize("step", ["top-k=3,labels=a, b.txt", "topk=3,a, b.txt"])
def test_top_k_with_labels(start, newline, end, encoding, step):
    Path("a, b.txt").write_bytes((start + newline.join(LABELS) + end).encode(encoding))
    wrap(identity(np.float32, ["n", 4], 9), post=[step, "squeeze"])
    for found in (run(runtime, np.float32([[3, 1, 2, 5]])) for runtime in RUNTIMES):
        assert {name: array.tolist() for name, array in found.items()} == {
            "scores": [5, 3, 2],
            "indices": [3, 0, 2],
            "labels": [LABELS[3], LABELS[0], LABELS[2]],
        }


@pytest.mark.parametrize(
    "steps, labels, mention",
    [
        (["top-k=2,labels=l.txt"], b"a\nb\nc\n", r"3 labels, but float32\[1, 4\] has 4 classes"),
        (["top-k=2,labels=l.txt"], b"\xff\xfe\x00\xd8a\x00", "not valid UTF-16"),
        (["top-k=2,labels=l.txt"], "a\nb\nç\nd".encode("latin-1"), "line 3 is not UTF-8"),
        (["top-k=2,labels=absent.txt"], b"", "absent.txt"),
        (["top-k=2,sorted=1"], b"", "does not take 'sorted=1'"),
        (["top-k=5"], b"", r"at least 5 scores.*\[1, 4\]"),
        (["top-k=2", "softmax"], b"", "several results"),
        (["squeeze=1"], b"", r"\[1, 1\].*\[1, 4\]"),
        (["channels-last"], b"", r"\[channels, height, width\].*\[1, 4\]"),
        (["squeeze", "unsqueeze=1", "softmax"], b"", "name the axis"),
        (["to-bytes=1,0"], b"", "low end first"),
        (["boxes"], b"", r"4 \+ classes.*\[1, 4\]"),
    ],
)
def test_refusals(steps, labels, mention):
    Path("l.txt").write_bytes(labels)
    with pytest.raises(ferrule.errors.Error, match=mention):
        wrap(identity(np.float32, [1, 4]), post=steps)


def candidates(count=300, classes=4):
    """Corners in a picture of 64 by 96, and scores."""
    random = np.random.default_rng(1)
    centers, sizes = random.uniform(0, [96, 64], (count, 2)), random.uniform(10, 40, (count, 2))
    corners = np.hstack([centers - sizes / 2, centers + sizes / 2])
    return corners.astype(np.float32), (random.uniform(size=(count, classes)) ** 4).astype(np.float32)


def suppress(corners, scores, least=0.25, overlap=0.45, most=100, agnostic=False):
    best, classes, kept = scores.max(1), scores.argmax(1), []

    def overlaps(a, b):
        shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
        return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared) > overlap

    for i in np.argsort(-best):
        rivals = [j for j in kept if agnostic or classes[j] == classes[i]]
        if best[i] > least and not any(overlaps(corners[i], corners[j]) for j in rivals):
            kept.append(i)
    return corners[kept[:most]], best[kept[:most]], classes[kept[:most]]


def detector(**outputs):
    """Gives the same outputs for any picture."""
    nodes = [helper.make_node("Identity", [name + "_fixed"], [name]) for name in outputs]
    declared = [value(name, np.float32, array.shape) for name, array in outputs.items()]
    fixed = [constant(name + "_fixed", array, np.float32) for name, array in outputs.items()]
    return make_model(nodes, [value("x", np.uint8, [64, 96, 3])], declared, fixed, opset=12)


def centered(corners):
    return np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])


def expect_boxes(expected, picture):
    for found in (run(runtime, picture) for runtime in RUNTIMES):
        for name, array in zip(["boxes", "scores", "classes"], expected, strict=True):
            assert found[name].shape == array.shape
            np.testing.assert_allclose(found[name], array, atol=1e-4)


@pytest.mark.parametrize(
    "step, settings",
    [
        ("boxes", {}),
        ("nms=score=0.5,iou=0.2,max=7", {"least": 0.5, "overlap": 0.2, "most": 7}),
        ("boxes=0.1,0.3,agnostic", {"least": 0.1, "overlap": 0.3, "agnostic": True}),
        ("boxes=score=1", {"least": 1}),
    ],
)
def test_box_selection(step, settings):
    corners, scores = candidates()
    wrap(detector(y=np.hstack([centered(corners), scores]).T[None]), post=step)
    expect_boxes(suppress(corners, scores, **settings), pixels(64, 96, 3))


def test_boxes_with_objectness_and_labels():
    corners, scores = candidates()
    objectness = np.linspace(0.5, 1, len(scores), dtype=np.float32)[:, None]
    Path("l.txt").write_text("\n".join(LABELS), "utf-8")
    wrap(detector(y=np.hstack([centered(corners), objectness, scores])[None]), post="boxes=objectness,labels=l.txt")
    expected = suppress(corners, scores * objectness)
    expect_boxes(expected, pixels(64, 96, 3))
    assert run(ferrule, pixels(64, 96, 3))["labels"].tolist() == [LABELS[index] for index in expected[2]]


@pytest.mark.parametrize("name", ["xyxy", "yxyx", "xywh"])
@pytest.mark.parametrize("arrange", [lambda s: s, lambda s: s.T, lambda s: s[:, 0]], ids=["rows", "columns", "one"])
def test_boxes_and_scores_in_two_outputs(name, arrange):
    corners, scores = candidates()
    stored = {
        "xyxy": corners,
        "yxyx": corners[:, [1, 0, 3, 2]],
        "xywh": np.c_[corners[:, :2], centered(corners)[:, 2:]],
    }
    model = detector(scores=arrange(scores)[None], boxes=stored[name][None])
    wrapped = wrap(model, post=f"boxes=format={name},scores=scores", output="boxes")
    assert list(signature(wrapped.graph.output)) == ["boxes", "scores", "classes"]
    expect_boxes(suppress(corners, scores if arrange(scores).ndim == 2 else scores[:, :1]), pixels(64, 96, 3))


@pytest.mark.parametrize(
    "steps, size, scale, shift",
    [
        (["letterbox=64,96,114"], (98, 192), (2, 2), (0, -7)),  # 49 rows of 64
        (["letterbox=64,96"], (32, 21), (0.5, 0.5), (-27, 0)),  # 42 columns of 96
        (["resize=64,96"], (128, 48), (0.5, 2), (0, 0)),
        (["resize=shorter=71", "center-crop=64,96,round"], (142, 202), (2, 2), (2, 4)),
    ],
)
@pytest.mark.parametrize("normalized", [False, True])
def test_boxes_are_mapped_back(steps, size, scale, shift, normalized):
    corners, scores = candidates()
    stored = centered(corners) / ([96, 64, 96, 64] if normalized else 1)
    wrap(detector(y=np.hstack([stored, scores])[None]), steps, "boxes=normalized" if normalized else "boxes")
    boxes, *others = suppress(corners, scores)
    expect_boxes([((boxes + shift * 2) * (scale * 2)).clip(0, size[::-1] * 2), *others], pixels(*size, 3))
