"""Finds the public data sets, which a clone does not contain."""

import functools
import os
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file


def shared(relative):
    """The path of a file under MIXWELL_SHARED; skips the test where that is not set."""
    if "MIXWELL_SHARED" not in os.environ:
        pytest.skip("MIXWELL_SHARED does not name a folder of data sets")
    return Path(os.environ["MIXWELL_SHARED"]) / relative


# Accuracy or R², in points, that one pass with no options must reach.
FLOORS = {"20news": 81, "reuters-r8": 97, "a9a": 84.5, "california": 62}


@functools.cache
def real_set(name):
    """The kind of model, then X and y for training and for testing."""
    if name == "a9a":
        parts = [
            load_svmlight_file(shared(f"data/svm/{file}"), n_features=123) for file in ("a9a.gz", "a9a.t.gz")
        ]
        return "classifier", *parts[0], *parts[1]
    if name == "california":
        X = pd.read_csv(shared("data/regression/california-housing.csv.gz")).sample(frac=1, random_state=0)
        y, cut = X.pop("median_house_value").to_numpy(), len(X) * 3 // 4
        return "regressor", X[:cut], y[:cut], X[cut:], y[cut:]
    tables = [
        pd.read_json(shared(f"data/text/{name}-{part}.jsonl.gz"), lines=True) for part in ("train", "test")
    ]
    return "classifier", *(table[column].tolist() for table in tables for column in ("text", "label"))
