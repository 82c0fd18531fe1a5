import ferrule
import numpy as np
import pytest
from harness import Case, check, fuzz, run_ferrule

import onnx

PIECES = ["a", "b", "ab", " ", "  ", ",", "É", "é", "The", "x1", "-", "日本"]


def texts(draw, shape, least=0):
    count = int(np.prod(shape))
    return np.array(["".join(draw.choices(PIECES, k=draw.randint(least, 6))) for _ in range(count)], object).reshape(
        shape
    )


def strings(*values):
    return np.array(values, object)


@fuzz("StringConcat")
def test_concat(draw):
    return draw.case([texts(draw, shape) for shape in draw.broadcastable(2)])


@fuzz("RegexFullMatch", cases=40)
def test_full_match(draw):
    pattern = draw.choice(
        ["", "a|ab", r"[\w ]*", r"(?i).*é.*", r"\p{Han}+|[[:alpha:]]{1,4}", r"[^,]*,.*$", r"(a|b| )*?\S+"]
    )
    # The evaluator uses Python's syntax, and ONNX Runtime lacks the newest opset.
    draw.opset = 20
    return draw.case([texts(draw, draw.shape(0, 2))], {"pattern": pattern}).distrust("reference")


def test_full_match_does_not_backtrack_for_ever():
    x = strings("a" * 60, "a" * 60 + "!b", "a" * 60 + "c", "a\n")
    for pattern in ("(a+)+b|a*c", "(a|aa)*b|a*c", "(a*)*c$"):
        assert check(Case("RegexFullMatch", 20, [x], {"pattern": pattern}, expected=[[False, False, True, False]]))


@pytest.mark.parametrize("pattern", ["(a", r"(a)\1", "(?=a)a", "(?<!b)a", "(?>a)", "a++", "a{1001}", r"\R"])
def test_patterns_outside_the_syntax_are_refused(pattern, capfd):
    with pytest.raises(ferrule.errors.InvalidGraph, match="is not in RE2's syntax"):
        run_ferrule(Case("RegexFullMatch", 20, [strings("a")], {"pattern": pattern}))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("pattern", [r"[\w-.]+", r"\b+a", "(abc){1000}", r"\s", r"\C+", r"(?P<n>a)\z"])
def test_all_of_the_syntax_is_taken(pattern):
    x = strings("a", "a-b.c", "abc" * 1000, "\v", "é")
    assert check(Case("RegexFullMatch", 20, [x], {"pattern": pattern}).distrust("reference"))


def tokenize(text, shortest=1, **way):
    attributes = way | {"mark": 0, "pad_value": "#", "mincharnum": shortest}
    return run_ferrule(Case("Tokenizer", 1, [strings(text)], attributes, domain="com.microsoft"))[0][0].tolist()


def test_a_short_pattern_cannot_take_much_memory():
    with pytest.raises(ferrule.errors.Error, match="over the limit of 8388608 bytes"):
        tokenize("a", tokenexp=r"\pL{1000}")
    with pytest.raises(ferrule.errors.Error, match="over the limit of 335544 bytes"):
        tokenize("a", separators=[r"\pL{100}"] * 100)


def test_scripts_leave_out_their_punctuation():
    assert tokenize("你好、世界。", tokenexp=r"\p{Han}+") == ["你好", "世界"]


def test_a_long_text_is_read_once():
    # Trying each start in turn would take hours.
    assert tokenize("a" * 3_000_000 + " b@c", tokenexp="[a-z]+@[a-z]+") == ["b@c"]


@pytest.mark.parametrize("pattern", [r"\b\w\w+\b", r"[^\s]+", r'"[^"]*"|\pL+', r"(?i)\Qab\E{1,2}|[[:alpha:]]+"])
def test_usual_patterns_are_within_the_limit_on_reading(pattern):
    assert tokenize("ab cde " * 40_000, tokenexp=pattern) == ["ab", "cde"] * 40_000


@pytest.mark.parametrize(
    "way",
    [{"tokenexp": p} for p in ("a|a*b", "a|[^]b]*b", r"(?i)\x61|\p{Ll}+\QB\E{2}", r"a|(?P<n>\141[[:lower:]]?)+{")]
    + [{"separators": ["a|a*b"]}, {"tokenexp": "a+", "shortest": 10**6}],
)
def test_patterns_that_would_take_quadratic_time_are_stopped(way):
    tokenize("a" * 3000, **way)
    with pytest.raises(ferrule.errors.Error, match="more often than the limit of 1024 times"):
        tokenize("a" * 100_000, **way)


@fuzz("StringSplit", cases=40)
def test_split(draw):
    attributes = draw.optional(delimiter=draw.choice(["", ",", " ", "ab"]), maxsplit=draw.randint(0, 3))
    # ONNX Runtime gives an empty string no parts. The evaluator keeps the spaces at the end of the last part.
    case = draw.case([texts(draw, draw.shape(1, 2, empty=False), 1)], attributes, outputs=2)
    return case.distrust("reference", "maxsplit" in attributes and not attributes.get("delimiter"))


def test_split_knows_all_white_space():
    parts, counts = run_ferrule(Case("StringSplit", 20, [strings("\ta\n\u3000b\u00a0c ", "")], outputs=2))
    assert (parts.tolist(), counts.tolist()) == ([["a", "b", "c"], ["", "", ""]], [3, 0])


@pytest.mark.parametrize(
    ("attributes", "x", "expected"),
    [
        ({"case_change_action": "UPPER"}, ["straße é", ""], ["STRAßE É", ""]),
        ({"case_change_action": "LOWER", "stopwords": ["élan"]}, [["ÉLAN", "ÉTÉ Я"]], [["été я"]]),
        ({"stopwords": ["the"], "is_case_sensitive": 1}, ["The", "the"], ["The"]),
        ({"stopwords": ["the"]}, [["The", "the"]], [[""]]),
        ({"case_change_action": "LOWER", "locale": "tr_TR.UTF-8"}, ["I"], ["\u0131"]),
    ],
)
def test_normalizer(attributes, x, expected):
    assert run_ferrule(Case("StringNormalizer", 10, [strings(*x)], attributes))[0].tolist() == expected


@pytest.mark.parametrize(
    "way",
    [{"tokenexp": p} for p in (".", "[a-zA-Z0-9_]+", "a|ab|é", r"\b\w\w+\b")]
    + [{"separators": s} for s in ([""], [" "], [" +", ",", "ab"])],
)
@pytest.mark.parametrize("mark", [0, 1])
def test_tokenizer(way, mark):
    x = strings(["The ab, x1-é  a", "日本 abab"], ["", " ,"])
    for shortest in (1,) if way in ({"tokenexp": "."}, {"separators": [""]}) else (1, 2):
        attributes = way | {"mark": mark, "pad_value": "#", "mincharnum": shortest}
        assert check(Case("Tokenizer", 1, [x], attributes, domain="com.microsoft"))


@fuzz("TfIdfVectorizer", cases=40)
def test_grams(draw):
    grams = [sorted({tuple(draw.choices(range(4), k=length)) for _ in range(5)}) for length in (1, 2, 3)]
    pool = [word for group in grams for gram in group for word in gram]
    count = sum(map(len, grams))
    shortest = draw.randint(1, 3)
    attributes = {"mode": draw.choice(["TF", "IDF", "TFIDF"]), "max_skip_count": draw.choice([0, 1, 3, 50])}
    attributes |= {"min_gram_length": shortest, "max_gram_length": draw.randint(shortest, 3)}
    attributes["ngram_counts"] = [0, len(grams[0]), len(grams[0]) + 2 * len(grams[1])]
    if draw.chance():
        attributes["ngram_indexes"] = draw.sample(range(count + 2), count)
    else:
        attributes |= {"ngram_indexes": list(range(count)), "weights": [draw.random() for _ in range(count)]}
    x = draw.tensor(draw.choice([np.int32, np.int64]), draw.shape(1, 2, empty=False), 0, 4)
    if draw.chance():
        return draw.case([x], attributes | {"pool_int64s": pool})
    return draw.case([x.astype(str).astype(object)], attributes | {"pool_strings": list(map(str, pool))})


def test_weights_follow_the_pool():
    attributes = {"mode": "TFIDF", "min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0]}
    attributes |= {"pool_int64s": [7, 8], "ngram_indexes": [1, 0], "weights": [10.0, 100.0]}
    assert run_ferrule(Case("TfIdfVectorizer", 9, [np.array([7, 7, 8])], attributes))[0].tolist() == [100, 20]


@pytest.mark.parametrize("pattern", ["[a-z0-9_]+", "[^ ,]+", "[a-zé]+", r"\w+", r"\S+", r"[\\a]+", ", ", "é", "aa"])
@pytest.mark.parametrize("attribute", ["tokenexp", "separators"])
def test_simple_patterns_match_as_the_automaton_does(pattern, attribute):
    random = np.random.default_rng(0)
    texts = np.array(["".join(random.choice(list("aaZ9_ ,é猫\\\n"), size)) for size in range(200)], object)

    def tokens(spelling):
        setting = {attribute: spelling if attribute == "tokenexp" else [spelling]}
        node = onnx.helper.make_node(
            "Tokenizer", ["x"], ["y"], domain="com.microsoft", mark=0, mincharnum=1, pad_value="#", **setting
        )
        x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.STRING, None) for name in "xy")
        opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("com.microsoft", 1)]
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "g", [x], [y]), opset_imports=opsets, ir_version=10
        )
        return ferrule.InferenceSession(model.SerializeToString()).run(None, {"x": texts})[0].tolist()

    # In a group, no pattern has a simple form.
    assert tokens(pattern) == tokens(f"(?:{pattern})")
