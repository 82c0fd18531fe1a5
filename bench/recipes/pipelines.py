"""scikit-learn pipelines, trained on seeded synthetic data and converted with skl2onnx's defaults, ZipMap included."""

from pathlib import Path

import numpy as np
import pandas
from skl2onnx import to_onnx
from sklearn import compose, ensemble, feature_extraction, impute, linear_model, neural_network, preprocessing, svm
from sklearn.pipeline import make_pipeline

from bench.table_data import CATEGORIES, table

ESTIMATORS = {
    "logistic": linear_model.LogisticRegression(),
    "ridge": linear_model.Ridge(),
    "forest": ensemble.RandomForestClassifier(100, max_depth=10, random_state=0),
    "boosting": ensemble.GradientBoostingClassifier(max_features="sqrt", random_state=0),
    "svm": svm.SVC(probability=True, random_state=0),
    "mlp": neural_network.MLPClassifier((64, 32), max_iter=30, random_state=0),
    "text": linear_model.LogisticRegression(),
}


def pipeline(target: Path, name: str) -> None:
    feed, score = table(0, 1000)
    frame = pandas.DataFrame(
        {column: values[:, 0] for column, values in feed.items() if (column == "note") == (name == "text")}
    )
    numbers = [column for column in frame if column.startswith("number")]
    steps: list[tuple[object, object]] = [
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), numbers),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), list(CATEGORIES)),
    ]
    if name == "text":
        steps = [(feature_extraction.text.TfidfVectorizer(ngram_range=(1, 2), max_features=300), "note")]
    model = make_pipeline(compose.make_column_transformer(*steps, sparse_threshold=0), ESTIMATORS[name])
    model.fit(frame, score if name == "ridge" else np.digitize(score, [-1, 0.5]))
    sample = frame[:1].astype({column: object for column in frame if column not in numbers})
    locale = {feature_extraction.text.TfidfVectorizer: {"locale": "C"}}
    target.write_bytes(
        to_onnx(model, sample, target_opset={"": 18, "ai.onnx.ml": 3}, options=locale).SerializeToString()
    )
