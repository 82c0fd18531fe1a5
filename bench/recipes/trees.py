"""A tree ensemble, trained on seeded synthetic data."""

from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor


def boosted_trees(target: Path) -> None:
    features, values = make_friedman1(2000, 30, noise=1, random_state=0)
    model = GradientBoostingRegressor(n_estimators=500, max_depth=8, max_features="sqrt", random_state=0)
    model.fit(features, values)
    target.write_bytes(to_onnx(model, features[:1].astype(np.float32)).SerializeToString())
