"""Seeded, made-up examples that a linear model can learn."""

import numpy as np
import pandas as pd

TOPICS = {
    "food": "bread soup tasty кухня 料理",
    "sport": "goal match coach футбол 試合",
    "travel": "train hotel beach поезд 旅行",
}


def reviews(count, seed=0):
    random = np.random.default_rng(seed)
    labels = random.choice(list(TOPICS), count).tolist()
    texts = [
        " ".join(
            [*random.choice(TOPICS[label].split(), 3), *(f"filler{n}" for n in random.integers(500, size=8))]
        )
        for label in labels
    ]
    return texts, labels


def blobs(count, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=count)
    return 4 * np.eye(3, 8)[labels] + random.normal(size=(count, 8)), labels


def rents(count, seed=0):
    """Unscaled, with a category, a date and gaps."""
    random = np.random.default_rng(seed)
    area, age = random.uniform(20, 150, count), random.integers(0, 36_500, count)
    town = random.choice(["Old Port", "Hill", "Plain"], count)
    table = pd.DataFrame(
        {
            "area": area,
            "built": pd.Timestamp("2020-01-01") - pd.to_timedelta(age, "D"),
            "town": town,
            "floor": np.where(random.random(count) < 0.1, np.nan, random.integers(9, size=count)),
        }
    )
    return table, 5000 + 12 * area - 0.01 * age + 400 * (town == "Hill") + random.normal(0, 50, count)
