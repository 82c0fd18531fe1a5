"""Pipelines of scikit-learn, XGBoost and LightGBM, against ONNX Runtime. They need bench/requirements.txt."""

import ferrule
import numpy as np
import onnxruntime
import pytest

pandas, skl2onnx, onnxmltools, xgboost, lightgbm = map(
    pytest.importorskip, ["pandas", "skl2onnx", "onnxmltools", "xgboost", "lightgbm"]
)

from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm  # noqa: E402
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost  # noqa: E402
from skl2onnx.common import data_types, shape_calculator  # noqa: E402
from sklearn import (  # noqa: E402
    compose,
    ensemble,
    feature_extraction,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

pytestmark = pytest.mark.filterwarnings("ignore")
OPSETS = {"": 18, "ai.onnx.ml": 3}
WORDS = ["red", "Green", "blue", "cheap", "dear", "très", "big", "small", "the", "and"]

for classifier, regressor, converter in [
    (xgboost.XGBClassifier, xgboost.XGBRegressor, convert_xgboost),
    (lightgbm.LGBMClassifier, lightgbm.LGBMRegressor, convert_lightgbm),
]:
    options = {"nocl": [True, False], "zipmap": [True, False]}
    shapes = shape_calculator.calculate_linear_classifier_output_shapes
    skl2onnx.update_registered_converter(classifier, classifier.__name__, shapes, converter, options=options)
    shapes = shape_calculator.calculate_linear_regressor_output_shapes
    skl2onnx.update_registered_converter(regressor, regressor.__name__, shapes, converter, options={"split": None})


def table(seed, rows):
    random = np.random.default_rng(seed)
    frame = pandas.DataFrame({name: random.normal(size=rows).astype(np.float32) for name in ("age", "fare")})
    frame["city"] = random.choice(["Oslo", "Lima", "Köln", f"new{seed}"], rows)
    frame["grade"] = random.choice(["a", "b", "c"], rows)
    frame["note"] = [", ".join(random.choice(WORDS, random.integers(1, 7))) for _ in range(rows)]
    score = frame.age - frame.fare**2 + (frame.city == "Lima") + frame.note.str.contains("cheap")
    frame.loc[random.random(rows) < 0.1, "age"] = np.nan
    return frame, score.to_numpy()


def compare(model, feed):
    data = model.SerializeToString()
    results = [runtime.InferenceSession(data).run(None, feed) for runtime in (ferrule, onnxruntime)]
    for found, expected in zip(*results, strict=True):
        if isinstance(expected, list):
            assert [list(row) for row in found] == [list(row) for row in expected]
            found, expected = (np.array([list(row.values()) for row in rows]) for rows in (found, expected))
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(found, expected, strict=True)


def check_pipeline(estimator, make_target):
    numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    columns = compose.make_column_transformer(
        (numbers, ["age", "fare"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["city"]),
        (preprocessing.OrdinalEncoder(), ["grade"]),
        (feature_extraction.text.TfidfVectorizer(ngram_range=(1, 2), stop_words=["the"], max_features=20), "note"),
        sparse_threshold=0,
    )
    frame, score = table(0, 300)
    fitted = pipeline.make_pipeline(columns, estimator).fit(frame, make_target(score))
    kinds = {
        name: data_types.FloatTensorType if name in ("age", "fare") else data_types.StringTensorType for name in frame
    }
    # ONNX Runtime needs the locale to be installed, and its default is en_US.
    options = {feature_extraction.text.TfidfVectorizer: {"locale": "C.UTF-8"}}
    types = [(name, kind([None, 1])) for name, kind in kinds.items()]
    model = skl2onnx.convert_sklearn(fitted, initial_types=types, target_opset=OPSETS, options=options)
    for rows in (1, 200):
        frame, _ = table(1, rows)
        compare(model, {name: frame[name].to_numpy().reshape(-1, 1) for name in frame})


def class_name(estimator):
    return type(estimator).__name__


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.LogisticRegression(),
        svm.SVC(probability=True, random_state=0),
        svm.SVC(kernel="poly"),
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(21, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=20),
        ensemble.AdaBoostClassifier(n_estimators=5),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(),
        neural_network.MLPClassifier([8], max_iter=20, random_state=0),
        xgboost.XGBClassifier(n_estimators=20, n_jobs=1),
        lightgbm.LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1),
    ],
    ids=class_name,
)
def test_classifier(estimator, classes):
    labels = np.arange(3) if isinstance(estimator, xgboost.XGBClassifier) else np.array(["low", "mid", "high"])
    check_pipeline(estimator, lambda score: labels[np.digitize(score, [0, 1][: classes - 1])])


@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.Ridge(),
        svm.SVR(),
        ensemble.RandomForestRegressor(20, random_state=0),
        ensemble.GradientBoostingRegressor(n_estimators=20),
        ensemble.IsolationForest(n_estimators=5, random_state=0),
        xgboost.XGBRegressor(n_estimators=20, n_jobs=1),
        lightgbm.LGBMRegressor(n_estimators=20, n_jobs=1, verbose=-1),
    ],
    ids=class_name,
)
def test_regressor(estimator):
    check_pipeline(estimator, lambda score: score)


def test_lightgbm_with_categories_and_missing_values():
    random = np.random.default_rng(0)
    x = np.stack([random.integers(0, 20, 2000), random.normal(size=2000)], 1).astype(np.float32)
    y = x[:, 0] % 3 + x[:, 1]
    x[random.random(x.shape) < 0.1] = np.nan
    fitted = lightgbm.LGBMRegressor(n_estimators=20, n_jobs=1, verbose=-1).fit(x, y, categorical_feature=[0])
    types = [("x", onnxmltools.convert.common.data_types.FloatTensorType([None, 2]))]
    compare(onnxmltools.convert_lightgbm(fitted, initial_types=types), {"x": x})
