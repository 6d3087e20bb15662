"""Each vector helper against its plain NumPy meaning."""

import numba
import numpy as np
import pytest

from mixwell_core import intrinsics as simd


@numba.njit
def scaled_sum(a, b, factor, at, out):
    simd.prefetch(a, 10**9)
    result = simd.multiply_add(simd.load(a, at), simd.splat(factor), simd.load(b, at))
    simd.store(out, at, result)
    return simd.total(result)


@numba.njit
def scan(data, at):
    mask = simd.nonzero_mask(data, at)
    return mask, simd.trailing_zeros(mask), simd.load_word(data, at)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_vectors(dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 40)).astype(dtype)
    lanes = slice(3, 3 + 64 // a.itemsize)
    out, expected = np.zeros_like(a), np.zeros_like(a)
    expected[lanes] = a[lanes] * 2 + b[lanes]
    assert scaled_sum(a, b, dtype(2), 3, out) == pytest.approx(expected.sum(), rel=1e-5)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("density", [0, 0.1, 1])
def test_byte_masks(density):
    random = np.random.default_rng(1)
    data = (random.integers(1, 256, 80) * (random.random(80) < density)).astype(np.uint8)
    set_bits = np.flatnonzero(data[5:69]).tolist()
    word = int.from_bytes(data[5:13].tobytes(), "little")
    assert scan(data, 5) == (sum(1 << bit for bit in set_bits), min(set_bits, default=64), word)
