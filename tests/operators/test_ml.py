"""ai.onnx.ml, apart from what needs scikit-learn: for that, see tests/models/test_classical_ml.py."""

import dataclasses

import ferrule
import numpy as np
import onnxruntime
import pytest
from harness import Case, check, fuzz, make_model, run_ferrule, run_reference

import onnx
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
COMPARISONS = [np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal, np.isin]
# Few values, so that features often equal thresholds.
LEVELS = [-np.inf, -1.5, -1, 0, 0.1, 1, 2, np.inf]
WORDS = ["", "a", "b", "é", "more than a short string holds"]


def reals(draw, count):
    return draw.tensor(np.float32, [count], -1, 1).tolist()


def labels(draw, count, integer_name):
    numbers = draw.sample(range(-5, 20), count)
    return {integer_name: numbers} if draw.chance() else {"classlabels_strings": [f"c{n}" for n in numbers]}


def in_float32(case):
    """The evaluator wrongly computes in the input's type, so it gets the inputs as float32."""
    case.expected = run_reference(dataclasses.replace(case, inputs=[x.astype(np.float32) for x in case.inputs]))
    return case


class Trees:
    """Random lopsided trees, and what they give by the plainest reading."""

    def __init__(self, draw, dtype, targets, modes=6, votes=2):
        self.draw, self.dtype, self.targets, self.modes, self.votes = draw, dtype, targets, modes, votes
        self.features = draw.randint(1, 5)
        self.roots = [self.grow(draw.randint(votes == 1, 7), True) for _ in range(draw.choice([1, 3, 8, 9, 20]))]
        rows = draw.choice([1, 2, 33])
        levels = [*LEVELS, np.nan] if np.dtype(dtype).kind == "f" else LEVELS[1:-1]
        self.x = draw.numpy.choice(levels, [rows, self.features]).astype(dtype)

    def grow(self, depth, is_root=False):
        """A leaf is a list of (target, weight). A branch is (mode, feature, threshold, NaN's way, true, false)."""
        draw = self.draw
        if depth == 0 or (not is_root and draw.chance(0.3)):
            chosen = draw.sample(range(self.targets), draw.randint(1, min(self.votes, self.targets)))
            return [(target, draw.randint(-64, 64) / 64) for target in chosen]
        mode = draw.randrange(self.modes)
        levels = np.array(draw.sample(LEVELS, 3), np.float32)
        test = levels if mode == 6 else levels[0]
        return mode, draw.randrange(self.features), test, draw.randint(0, 1), self.grow(depth - 1), self.grow(depth - 1)

    def scores(self, aggregate="SUM", stored_as=np.float32):
        reduce = {"SUM": sum, "AVERAGE": lambda votes: sum(votes) / len(self.roots), "MIN": min, "MAX": max}[aggregate]
        result = np.zeros([len(self.x), self.targets])
        for row, scores in zip(self.x.astype(np.float64), result, strict=True):
            votes = []
            for node in self.roots:
                while isinstance(node, tuple):
                    mode, feature, test, nan_is_true, if_true, if_false = node
                    value = row[feature]
                    passes = nan_is_true if np.isnan(value) else COMPARISONS[mode](value, test.astype(stored_as))
                    node = if_true if passes else if_false
                votes += node
            for target in {target for target, _ in votes}:
                scores[target] = reduce([weight for voted, weight in votes if voted == target])
        return result

    def numbered(self, prefix):
        nodes, votes = [], []

        def add(tree, node):
            entry = [tree, sum(other[0] == tree for other in nodes), "LEAF", 0, 0.0, 0, 0, 0]
            nodes.append(entry)
            if isinstance(node, list):
                votes.extend((tree, entry[1], *vote) for vote in node)
            else:
                entry[2:] = MODES[node[0]], node[1], float(node[2]), node[3], add(tree, node[4]), add(tree, node[5])
            return entry[1]

        for tree, root in enumerate(self.roots):
            add(tree, root)
        names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
        return columns("nodes", names, nodes) | columns(prefix, "treeids nodeids ids weights", votes)

    def indexed(self):
        nodes, leaves, members = [], [], []

        def add(node):
            if isinstance(node, list):
                leaves.append(node[0])
                return len(leaves) - 1, 1
            index = len(nodes)
            nodes.append(None)
            members.extend([*node[2], np.nan] if node[0] == 6 else [])
            nodes[index] = node[0], node[1], np.ravel(node[2])[0], node[3], *add(node[4]), *add(node[5])
            return index, 0

        lists = {"tree_roots": [add(root)[0] for root in self.roots]}
        names = "modes featureids splits missing_value_tracks_true truenodeids trueleafs falsenodeids falseleafs"
        lists |= columns("nodes", names, nodes) | columns("leaf", "targetids weights", leaves)
        lists |= {"membership_values": members} if members else {}
        for name in lists.keys() & {"nodes_modes", "nodes_splits", "leaf_weights", "membership_values"}:
            lists[name] = numpy_helper.from_array(np.array(lists[name], np.uint8 if "modes" in name else self.dtype))
        return lists


def columns(prefix, names, rows):
    return {
        f"{prefix}_{name}": list(column) for name, column in zip(names.split(), zip(*rows, strict=True), strict=True)
    }


def tree_case(draw, trees, attributes, expected):
    case = draw.case([trees.x], attributes, outputs=len(expected), expected=expected)
    # ONNX Runtime sends NaN to the true side of BRANCH_NEQ whatever the node says, and rounds float64 features.
    return case.distrust("ort", trees.dtype != np.float32 or (trees.modes > 5 and np.isnan(trees.x).any()))


@fuzz("TreeEnsembleRegressor", domain=ML, cases=60)
def test_tree_regressor(draw):
    trees = Trees(draw, draw.dtype(), draw.randint(1, 3), draw.choice([1, 4, 6]))
    aggregate = draw.choice(["SUM", "AVERAGE", "MIN", "MAX"])
    base = reals(draw, trees.targets)
    attributes = {"n_targets": trees.targets, "aggregate_function": aggregate, "base_values": base}
    expected = (trees.scores(aggregate) + base).astype(np.float32)
    # ONNX Runtime leaves out the base value of a target that gets no vote.
    case = tree_case(draw, trees, trees.numbered("target") | attributes, [expected])
    return case.distrust("ort", not trees.scores(aggregate).all())


@fuzz("TreeEnsemble", domain=ML, cases=60)
def test_tree_ensemble(draw):
    trees = Trees(draw, draw.dtype(), draw.randint(1, 3), draw.choice([4, 7]), votes=1)
    aggregate = draw.randrange(4)
    expected = trees.scores(["AVERAGE", "SUM", "MIN", "MAX"][aggregate], trees.dtype).astype(trees.dtype)
    attributes = trees.indexed() | {"n_targets": trees.targets, "aggregate_function": aggregate}
    return tree_case(draw, trees, attributes, [expected])


@fuzz("TreeEnsembleClassifier", domain=ML, cases=40)
def test_tree_classifier(draw):
    classes = draw.randint(2, 4)
    trees = Trees(draw, np.float32, 1 if classes == 2 else classes, 4, votes=4)
    attributes = trees.numbered("class") | labels(draw, classes, "classlabels_int64s")
    attributes["base_values"] = reals(draw, trees.targets)
    attributes["post_transform"] = (
        "LOGISTIC" if classes == 2 else draw.choice(["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
    )
    case = draw.case([trees.x], attributes, outputs=2)
    # The evaluator takes any model that votes for one class only to have two classes.
    return case.distrust("reference", classes > 2 and len(set(attributes["class_ids"])) == 1)


def stump(**changes):
    nodes = [(0, 0, "BRANCH_LEQ", 1, 0.5, 1, 2), (0, 1, "LEAF", 0, 0.0, 0, 0), (0, 2, "LEAF", 0, 0.0, 0, 0)]
    attributes = columns("nodes", "treeids nodeids modes featureids values truenodeids falsenodeids", nodes)
    attributes |= columns("target", "treeids nodeids ids weights", [(0, 1, 0, 1.0), (0, 2, 0, 2.0)])
    return Case(
        "TreeEnsembleRegressor", 3, [np.eye(2, dtype=np.float32)], attributes | {"n_targets": 1} | changes, domain=ML
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [7, 0, 0]}, "no node 7"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes 1"),
        ({"nodes_featureids": [2, 0, 0]}, "at least 3 features, found 2"),
        ({"nodes_featureids": [-1, 0, 0]}, "negative"),
        ({"nodes_values": [0.5]}, "nodes_values must have 3 entries, found 1"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "no mode"),
        ({"target_ids": [0, 1]}, "no target or class 1"),
        ({"base_values": [1.0, 2.0]}, "base_values"),
        ({"n_targets": -1}, "positive"),
    ],
)
def test_broken_trees_are_refused(changes, message):
    with pytest.raises(ferrule.errors.Error, match=message):
        run_ferrule(stump(**changes))


def test_branches_may_share_a_child():
    """As a tree, this chain would have 2^60 leaves."""
    nodes = [(0, n, "BRANCH_EQ", 0, float(n), n + 1, n + 1) for n in range(60)] + [(0, 60, "LEAF", 0, 0.0, 0, 0)]
    attributes = columns("nodes", "treeids nodeids modes featureids values truenodeids falsenodeids", nodes)
    assert run_ferrule(stump(**attributes, target_nodeids=[60, 60]))[0].tolist() == [[3], [3]]


def test_trees_do_not_depend_on_the_thread_count():
    case = stump(target_weights=[0.1, 0.7])
    case.inputs = [np.random.default_rng(0).random([5000, 2], np.float32)]
    model, feed = make_model(case)
    for threads in (1, 3):
        options = ferrule.SessionOptions()
        options.intra_op_num_threads = threads
        (found,) = ferrule.InferenceSession(model.SerializeToString(), options).run(None, feed)
        np.testing.assert_array_equal(found, np.where(case.inputs[0][:, 1:] <= 0.5, np.float32(0.1), np.float32(0.7)))


@fuzz("LinearClassifier", "LinearRegressor", domain=ML)
def test_linear(draw):
    scores, features = draw.randint(2, 4), draw.choice([1, 3, 19])
    attributes = {"coefficients": reals(draw, scores * features), "intercepts": reals(draw, scores)}
    attributes["post_transform"] = draw.choice(["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
    is_classifier = draw.op == "LinearClassifier"
    attributes |= labels(draw, scores, "classlabels_ints") if is_classifier else {"targets": scores}
    x = draw.tensor(draw.dtype(), [draw.randint(1, 9), features])
    if not is_classifier and attributes["post_transform"] != "NONE":
        # The evaluator has no transforms for regressors, and ONNX Runtime takes only float32.
        return draw.case([x.astype(np.float32)], attributes)
    return in_float32(draw.case([x], attributes, outputs=1 + is_classifier))


def test_probit():
    attributes = {"coefficients": [1.0], "intercepts": [0.0], "post_transform": "PROBIT"}
    x = np.array([[0.01], [0.3], [0.5], [0.9]], np.float32)
    assert check(Case("LinearRegressor", 1, [x], attributes, domain=ML, tolerance=1e-4))


@fuzz("SVMClassifier", "SVMRegressor", domain=ML, cases=40)
def test_support_vectors(draw):
    features, counts = draw.choice([2, 11]), [draw.randint(1, 3) for _ in range(draw.randint(2, 4))]
    attributes = {"kernel_type": draw.choice(["LINEAR", "POLY", "RBF", "SIGMOID"]), "kernel_params": [0.1, 0.5, 3.0]}
    attributes["support_vectors"] = reals(draw, sum(counts) * features)
    inputs = [draw.tensor(np.float32, [draw.randint(1, 9), features], -1, 1)]
    if draw.op == "SVMRegressor":
        attributes |= {"n_supports": sum(counts), "coefficients": reals(draw, sum(counts)), "rho": reals(draw, 1)}
        attributes["one_class"] = draw.randint(0, 1)
        # The evaluator ignores one_class.
        return draw.case(inputs, attributes).distrust("reference", attributes["one_class"])
    pairs = len(counts) * (len(counts) - 1) // 2
    attributes |= labels(draw, len(counts), "classlabels_ints") | {
        "vectors_per_class": counts,
        "rho": reals(draw, pairs),
    }
    attributes["coefficients"] = reals(draw, (len(counts) - 1) * sum(counts))
    if draw.chance():
        attributes |= {"prob_a": reals(draw, pairs), "prob_b": reals(draw, pairs)}
    return draw.case(inputs, attributes, outputs=2).distrust("reference")


@fuzz("Binarizer", "Imputer", "Normalizer", "Scaler", domain=ML)
def test_features(draw):
    dtype, shape = draw.dtype(), [draw.randint(1, 4), draw.randint(1, 5)]
    entries = draw.choice([1, shape[1]])
    x = draw.tensor(dtype, shape, 0 if draw.op == "Normalizer" else -4)
    if draw.op == "Imputer" and dtype.kind == "f":
        x[x < 0] = np.nan
        return draw.case([x], {"imputed_value_floats": reals(draw, entries), "replaced_value_float": np.nan})
    attributes = {
        "Binarizer": {"threshold": draw.choice([-1.0, 0.5])},
        "Imputer": {"imputed_value_int64s": list(range(7, 7 + entries)), "replaced_value_int64": 1},
        "Normalizer": {"norm": draw.choice(["MAX", "L1", "L2"])},
        "Scaler": {"offset": reals(draw, entries), "scale": reals(draw, entries)},
    }[draw.op]
    case = draw.case([x], attributes)
    return in_float32(case) if draw.op in ("Normalizer", "Scaler") else case


@fuzz("ArrayFeatureExtractor", domain=ML)
def test_extractor(draw):
    x = draw.tensor(draw.dtype(), draw.shape(1, 3, empty=False))
    return draw.case([x, draw.tensor(np.int64, draw.shape(1, 2, empty=False), 0, x.shape[-1] - 1)])


@fuzz("FeatureVectorizer", domain=ML)
def test_vectorizer(draw):
    dtype, count = draw.dtype(), draw.randint(1, 3)
    inputs = [draw.tensor(dtype, [3, draw.randint(1, 3)]) for _ in range(count)]
    return in_float32(draw.case(inputs, {"inputdimensions": [draw.randint(1, 3) for _ in inputs]}))


@fuzz("LabelEncoder", "CategoryMapper", "OneHotEncoder", domain=ML, cases=40)
def test_categories(draw):
    lists = {"strings": WORDS[1:], "int64s": [3, -1, 0, 2], "floats": [np.nan, 1.0, 0.0, -1.0]}
    is_general = draw.op == "LabelEncoder" and draw.opset > 1
    keys, values = (draw.choice(list(lists)[: 3 if is_general else 2]) for _ in range(2))
    dtype = {"strings": object, "int64s": np.int64, "floats": np.float32}[keys]
    x = draw.tensor(dtype, draw.shape(1, 2, empty=False), extremes=keys == "floats")
    if is_general:
        attributes = {f"keys_{keys}": lists[keys], f"values_{values}": lists[values]}
    elif draw.op == "OneHotEncoder":
        attributes = {f"cats_{keys}": lists[keys]}
    elif draw.op == "CategoryMapper":
        attributes = {"cats_strings": lists["strings"], "cats_int64s": lists["int64s"]}
    else:
        attributes = {"classes_strings": lists["strings"]}
    attributes |= draw.optional(default_int64=42, default_string="none")
    # The evaluator knows only LabelEncoder's newest form, and never finds NaN.
    return draw.case([x], attributes).distrust("reference", draw.op == "LabelEncoder")


def test_unknown_category_is_named():
    case = Case("OneHotEncoder", 1, [np.array(["a", "zebra"], object)], {"cats_strings": ["a"], "zeros": 0}, domain=ML)
    with pytest.raises(ferrule.errors.Error, match="unknown category 'zebra'"):
        run_ferrule(case)


@pytest.mark.parametrize(
    ("signature", "node", "x"),
    [
        (
            "(float[N, 3] x) => (seq(map(int64, float)) y)",
            "ZipMap<classlabels_int64s = [7, -1, 3]>",
            np.eye(3, dtype="f"),
        ),
        (
            "(float[2] x) => (seq(map(string, float)) y)",
            'ZipMap<classlabels_strings = ["b", "a"]>',
            np.array([1, 2], "f"),
        ),
        (
            "(map(string, float) x) => (float[1, 3] y)",
            'DictVectorizer<string_vocabulary = ["c", "b", "a"]>',
            {"a": 4.0, "c": 8.0, "z": 1.0},
        ),
        ("(map(int64, float) x) => (float[1, 2] y)", "DictVectorizer<int64_vocabulary = [5, 2]>", {2: 0.5}),
        ("(map(int64, float) x) => (int64[1, N] y)", 'CastMap<cast_to = "TO_INT64">', {9: 1.5, 2: -3.0}),
        ("(map(int64, float) x) => (float[1, 4] y)", 'CastMap<map_form = "SPARSE", max_map = 4>', {3: 1.5, 1: 2.0}),
    ],
)
def test_maps(signature, node, x):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["{ML}": 1]> g {signature} {{ y = {ML}.{node}(x) }}'
    )
    model.opset_import.append(helper.make_opsetid("", 17))
    found, expected = (
        r.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0] for r in (ferrule, onnxruntime)
    )
    if isinstance(expected, list):
        assert [list(row.items()) for row in found] == [list(row.items()) for row in expected]
    else:
        np.testing.assert_array_equal(found, expected, strict=True)
