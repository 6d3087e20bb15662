"""Matrices of small whole numbers, whose sums are exact in any order."""

import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st


def as_array(matrix):
    return matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix)


def random_sparse(rows, columns, density, seed=0):
    matrix = sp.random_array((rows, columns), density=density, format="csr", rng=seed)
    matrix.data = np.random.default_rng(seed).choice([-2.0, -1.0, 1.0, 2.0, 3.0], matrix.nnz)
    return matrix


@st.composite
def matrices(draw, rows, columns):
    """Dense or sparse; empty, ragged, or with a full row or column."""
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    chance = np.full((rows, columns), draw(st.sampled_from([0.3, 0.05, 0.01, 1, 0])), float)
    for feature in sorted(
        draw(st.sets(st.sampled_from(["ragged", "full row", "full column", "empty half"])))
    ):
        if feature == "ragged":
            chance *= random.pareto(1, (rows, 1))
        elif feature == "empty half":
            chance[: rows // 2] = 0
        elif chance.size:
            line = chance if feature == "full row" else chance.T
            line[random.integers(len(line))] = 1
    values = random.integers(draw(st.sampled_from([-3, 1])), 4, chance.shape) * (
        random.random(chance.shape) < chance
    )
    values = values.astype(draw(st.sampled_from([np.float64, np.float32])))
    return sp.csr_array(values) if draw(st.sampled_from([True, True, False])) else values
