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


@numba.njit
def doubled(a, out):
    simd.store_singles(out, 1, simd.load_doubles(a, 2) * simd.splat(2.0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_changes_of_width(dtype):
    a, out = np.random.default_rng(3).normal(size=10).astype(dtype), np.zeros(10, np.float32)
    doubled(a, out)
    assert out.tolist() == [0, *(2 * a[2:]).astype(np.float32), 0]


@numba.njit
def arithmetic(a, b, out):
    x, y, width = simd.load(a, 0), simd.load(b, 0), simd.lanes(a)
    simd.store(out, 0, simd.larger(x, y) * simd.filled(a, 3) - (simd.smaller(x, y) + y))
    simd.store(out, width, simd.exp2(x))
    return simd.greatest(x), simd.equal_mask(simd.larger(x, y), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lane_by_lane_arithmetic(dtype):
    width = 64 // np.dtype(dtype).itemsize
    a, b = np.random.default_rng(2).uniform(-20, 0, size=(2, width)).astype(dtype)
    a[:3] = -1e30, -0.5, 0
    out = np.zeros((2, width), dtype)
    assert arithmetic(a, b, out) == (0, sum(1 << lane for lane in np.flatnonzero(a > b).tolist()))
    np.testing.assert_array_equal(out[0], np.maximum(a, b) * 3 - (np.minimum(a, b) + b))
    np.testing.assert_allclose(out[1], np.exp2(a), rtol=3 * np.finfo(dtype).eps, atol=1e-18)


@numba.njit
def keep_at_least(values, floor, first, kept, positions, head):
    vector = simd.load_first(values, 0, len(values))
    bits = simd.at_least_mask(vector, simd.filled(values, floor))
    simd.store_selected(kept, 1, vector, bits)
    simd.store_positions(positions, 1, first, bits)
    simd.store_first(head, 0, vector, 3)
    return simd.count_ones(bits)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("short_by", [0, 3])
def test_partial_vectors(dtype, short_by):
    values = np.random.default_rng(2).integers(1, 6, 64 // np.dtype(dtype).itemsize - short_by).astype(dtype)
    kept, head, positions = np.zeros(20, dtype), np.zeros(20, dtype), np.zeros(20, np.uint32)
    where = np.flatnonzero(values >= 3)
    padding = [0] * (19 - len(where))
    assert keep_at_least(values, 3, 100, kept, positions, head) == len(where)
    assert kept.tolist() == [0, *values[where], *padding]
    assert positions.tolist() == [0, *(100 + where), *padding]
    assert head.tolist() == [*values[:3], *[0] * 17]
