"""One pass with no options on public data sets, on one worker and on four."""

import random

import numpy as np
import pytest

from tests.core.online.learning import lessons, mix, new_model, quality, train
from tests.shared_data import FLOORS, real_set


@pytest.mark.parametrize("name", FLOORS)
def test_one_worker_reaches_the_floor_and_four_come_close(name):
    kind, X, y, *test = real_set(name)
    alone = quality(train(new_model(kind), X, y), *test)
    assert alone >= FLOORS[name]
    for shares in [1, 1, 1, 1], [50, 1, 1, 1]:
        for mix_every in 2, 1000:
            models, choose = [new_model(kind) for _ in shares], random.Random(0)
            for number, start in enumerate(range(0, len(y), 500), 1):
                for lesson in lessons(models[0], X[start : start + 500], y[start : start + 500]):
                    choose.choices(models, shares)[0].learn(*lesson)
                if number % mix_every == 0:
                    mix(models)
            mix(models)
            assert quality(models[3], *test) > alone - 0.5, (shares, mix_every)


@pytest.mark.parametrize("row", [0, 3, 7000])
@pytest.mark.parametrize("column", ["median_income", "longitude"])
def test_one_wild_value_costs_under_a_point(column, row):
    kind, X, y, *test = real_set("california")
    wild = X.assign(**{column: np.where(np.arange(len(X)) == row, 1e6, X[column])})
    assert quality(train(new_model(kind), wild, y), *test) > quality(train(new_model(kind), X, y), *test) - 1
