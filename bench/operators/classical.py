"""Cases for ai.onnx.ml and for strings, on a batch and on one row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.operators.case import Case, Operand, case, computed, fed, indices, ints
from onnx import numpy_helper

FEATURES = 32
WORDS = [f"word{number}" for number in range(1000)]


def floats(count: int) -> list[float]:
    return list(np.random.default_rng(count).uniform(-0.2, 0.2, count))


def words(*shape: int, among: int = len(WORDS)) -> Operand:
    return computed(lambda random: np.array(WORDS, object)[random.integers(0, among, shape)])


def sentences(count: int) -> Operand:
    return computed(lambda random: np.array([" ".join(row) for row in random.choice(WORDS, (count, 12))], object))


def forest(leaf: str, targets: int, trees: int = 50, depth: int = 6) -> dict[str, Any]:
    """Full trees, with a weight for each target in each leaf. `leaf` starts the names of the leaves' attributes."""
    branches = 2**depth - 1
    tree, node = np.divmod(np.arange(trees * (2 * branches + 1)), 2 * branches + 1)
    is_branch, random = node < branches, np.random.default_rng(0)
    leaves = np.flatnonzero(~is_branch).repeat(targets)
    lists = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_featureids": random.integers(0, FEATURES, len(node)),
        "nodes_values": random.uniform(-3, 3, len(node)),
        "nodes_modes": np.where(is_branch, "BRANCH_LEQ", "LEAF"),
        "nodes_truenodeids": (2 * node + 1) * is_branch,
        "nodes_falsenodeids": (2 * node + 2) * is_branch,
        f"{leaf}_treeids": tree[leaves],
        f"{leaf}_nodeids": node[leaves],
        f"{leaf}_ids": np.arange(len(leaves)) % targets,
        f"{leaf}_weights": random.random(len(leaves)),
    }
    return {name: values.tolist() for name, values in lists.items()}


def newer_forest(trees: int = 50, depth: int = 6) -> dict[str, Any]:
    branches, random = 2**depth - 1, np.random.default_rng(0)
    tree, node = np.divmod(np.arange(trees * branches), branches)
    ends = 2 * node + 1 >= branches
    left = 2 * node + 1 + np.where(ends, tree * (branches + 1) - branches, tree * branches)
    return {
        "n_targets": 1,
        "tree_roots": list(range(0, len(node), branches)),
        "nodes_featureids": random.integers(0, FEATURES, len(node)).tolist(),
        "nodes_splits": numpy_helper.from_array(random.uniform(-3, 3, len(node)).astype(np.float32)),
        "nodes_modes": numpy_helper.from_array(np.zeros(len(node), np.uint8)),
        **dict.fromkeys(["nodes_trueleafs", "nodes_falseleafs"], ends.astype(int).tolist()),
        "nodes_truenodeids": left.tolist(),
        "nodes_falsenodeids": (left + 1).tolist(),
        "leaf_targetids": [0] * (len(node) + trees),
        "leaf_weights": numpy_helper.from_array(random.random(len(node) + trees, np.float32)),
    }


def predictors(variant: str, rows: int) -> Iterator[Case]:
    x, labels = fed(rows, FEATURES), [0, 1, 2]
    linear: dict[str, Any] = {"coefficients": floats(3 * FEATURES), "intercepts": floats(3)}
    yield case("LinearClassifier", variant, x, outputs=2, classlabels_ints=labels, post_transform="SOFTMAX", **linear)
    yield case("LinearRegressor", variant, x, targets=3, **linear)
    yield case("TreeEnsembleRegressor", variant, x, n_targets=1, **forest("target", 1))
    yield case("TreeEnsembleClassifier", variant, x, outputs=2, classlabels_int64s=labels, **forest("class", 3))
    yield case("TreeEnsemble", variant, x, types=["float32"], **newer_forest())
    classes: dict[str, Any] = {"classlabels_ints": labels, "vectors_per_class": [100] * 3, "rho": floats(3)}
    classes |= {"coefficients": floats(600), "outputs": 2}
    x = fed(max(rows // 4, 1), FEATURES, low=-1, high=1)
    for kind in "RBF", "POLY", "LINEAR", "SIGMOID":
        name = f"{variant}, {kind}"
        kernel: dict[str, Any] = {"kernel_type": kind, "kernel_params": [0.1, 1.0, 3.0]}
        kernel["support_vectors"] = floats(300 * FEATURES)
        yield case("SVMRegressor", name, x, n_supports=300, coefficients=floats(300), rho=[0.5], **kernel)
        yield case("SVMClassifier", name, x, **classes, **kernel)
    kernel["kernel_type"] = "RBF"
    yield case(
        "SVMClassifier", f"{variant}, probabilities", x, prob_a=[-2.0] * 3, prob_b=floats(3), **classes, **kernel
    )


def features(variant: str, rows: int) -> Iterator[Case]:
    x, numbers = fed(rows, FEATURES), list(range(len(WORDS)))
    yield case("Scaler", variant, x, offset=floats(FEATURES), scale=floats(FEATURES))
    yield case("Normalizer", variant, x, norm="L2")
    yield case("Normalizer", f"{variant}, L1 of 3", fed(rows, 3, low=0.1), norm="L1")
    yield case("Binarizer", variant, x)
    gaps = computed(lambda random: random.choice(np.array([np.nan, 1, 2, 3], np.float32), (rows, FEATURES)))
    yield case("Imputer", variant, gaps, imputed_value_floats=floats(FEATURES), replaced_value_float=np.nan)
    yield case("ArrayFeatureExtractor", variant, x, ints(*range(0, FEATURES, 3)))
    yield case("ArrayFeatureExtractor", f"{variant}, labels", ints(5, 6, 7), indices(3, rows))
    yield case("FeatureVectorizer", variant, x, x, inputdimensions=[FEATURES] * 2)
    yield case("OneHotEncoder", variant, indices(20, rows, 1), cats_int64s=numbers[:20])
    yield case("OneHotEncoder", f"{variant}, strings", words(rows, 1, among=20), cats_strings=WORDS[:20])
    yield case("LabelEncoder", variant, indices(1000, rows), keys_int64s=numbers, values_floats=floats(1000))
    yield case("LabelEncoder", f"{variant}, strings", words(rows), keys_strings=WORDS, values_int64s=numbers)
    yield case("CategoryMapper", variant, words(rows), cats_strings=WORDS, cats_int64s=numbers)
    yield case("CategoryMapper", f"{variant}, to strings", indices(1000, rows), cats_strings=WORDS, cats_int64s=numbers)
    scores = fed(rows, 3, dtype="float32")
    yield case("ZipMap", variant, scores, classlabels_int64s=numbers[:3])
    yield case("ZipMap", f"{variant}, strings", scores, classlabels_strings=WORDS[:3])


def text(variant: str, rows: int) -> Iterator[Case]:
    yield case("StringConcat", variant, words(rows), words(rows))
    yield case("StringNormalizer", variant, words(rows), case_change_action="UPPER", stopwords=WORDS[:50], locale="C")
    yield case("StringSplit", variant, sentences(rows), outputs=2)
    yield case("RegexFullMatch", variant, sentences(rows), pattern=r"(\w+ )*word1\d*")
    tokens: dict[str, Any] = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    yield case("com.microsoft.Tokenizer", variant, sentences(rows), tokenexp="[a-zA-Z0-9_]+", **tokens)
    yield case("com.microsoft.Tokenizer", f"{variant}, separators", sentences(rows), separators=[" "], **tokens)
    grams: dict[str, Any] = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "mode": "TF"}
    grams |= {"ngram_counts": [0, 500], "ngram_indexes": list(range(750))}
    yield case("TfIdfVectorizer", variant, indices(1000, rows, 12), pool_int64s=list(range(1000)), **grams)
    yield case("TfIdfVectorizer", f"{variant}, strings", words(rows, 12), pool_strings=WORDS, **grams)


def cases() -> Iterator[Case]:
    for family, rows in (predictors, 2000), (features, 10000), (text, 500):
        yield from family("batch", rows)
        yield from family("one row", 1)
    yield case("DictVectorizer", "", computed(lambda _: dict.fromkeys(WORDS[::10], 1.0)), string_vocabulary=WORDS)
    yield case("CastMap", "", computed(lambda _: dict.fromkeys(range(100), 1.0)))
