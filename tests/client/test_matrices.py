"""Sharded matrices, in every way of running Mixwell."""

import gc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

import mixwell
from mixwell.batch import downloads, session, sources
from mixwell.batch import matrix as matrix_module
from tests.core.batch.matrices import as_array, random_sparse
from tests.processes import eventually

SPARSE = random_sparse(40, 30, 0.2)
DENSE = SPARSE.toarray()
DOCUMENTS = [
    "The cat sat on the mat",
    "",
    "A dog and a CAT",
    "Über den Wolken, über allem",
    "the dog sat",
    "the",
]


def ids(mw):
    return {info.id for info in mw.matrices()}


@pytest.mark.parametrize(
    ("source", "sparse", "dtype"),
    [
        (DENSE, False, np.float64),
        (np.asfortranarray(DENSE, np.float32), False, np.float32),
        (DENSE.astype(np.int8), False, np.float64),
        (DENSE.astype(">f8"), False, np.float64),
        (DENSE.tolist(), False, np.float64),
        (pd.DataFrame(DENSE), False, np.float64),
        (SPARSE, True, np.float64),
        (sp.csc_matrix(SPARSE, dtype=np.float32), True, np.float32),
        (sp.coo_array(SPARSE, dtype=np.int64), True, np.float64),
        (sp.lil_array(SPARSE), True, np.float64),
        ([DENSE[:7].astype(np.float32), SPARSE[7:8], DENSE[8:]], True, np.float64),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_put_comes_back(mw, source, sparse, dtype):
    matrix = mw.put(source)
    assert (matrix.shape, matrix.dtype, matrix.nnz) == (
        DENSE.shape,
        dtype,
        SPARSE.nnz if sparse else DENSE.size,
    )
    result = matrix.get()
    assert (type(result), result.dtype) == (sp.csr_array if sparse else np.ndarray, dtype)
    np.testing.assert_array_equal(as_array(result), DENSE)
    np.testing.assert_array_equal(matrix, DENSE)
    np.testing.assert_array_equal(as_array(matrix.rows(5, 33)), DENSE[5:33])
    np.testing.assert_array_equal(matrix.T, DENSE.T)


@pytest.mark.parametrize("shape", [(0, 0), (0, 4), (4, 0), (1, 1)])
@pytest.mark.parametrize("form", [np.zeros, sp.csr_array])
def test_matrices_with_nothing_in_them(mw, shape, form):
    matrix = mw.put(form(shape))
    assert matrix.get().shape == shape
    assert mw.multiply(matrix, matrix.T).get().shape == (shape[0], shape[0])


def test_unsorted_and_repeated_indices_are_ordinary_and_left_alone(mw):
    indices, data = np.array([2, 0, 2, 1], np.int32), np.array([1.0, 2, 3, 4])
    given = sp.csr_array((data, indices, [0, 3, 3, 4]), (3, 3))
    np.testing.assert_array_equal(mw.multiply(given, np.eye(3)), [[2, 0, 4], [0, 0, 0], [0, 4, 0]])
    assert mw.put(given).nnz == 3
    assert (given.indices.tolist(), given.data.tolist()) == ([2, 0, 2, 1], [1, 2, 3, 4])


@pytest.mark.parametrize("whole", [DENSE, SPARSE], ids=["dense", "sparse"])
def test_a_stream_is_sent_in_pieces_and_read_in_blocks(mw, monkeypatch, whole):
    monkeypatch.setattr(sources, "_STREAMED_BYTES", 100)
    monkeypatch.setattr(session, "UPLOAD_BYTES", 300)
    monkeypatch.setattr(matrix_module, "_BLOCK_BYTES", 200)
    matrix = mw.put(whole[start : start + 3] for start in range(0, 40, 3))
    blocks = list(matrix.blocks())
    assert len(blocks) > 10
    np.testing.assert_array_equal(np.vstack(list(map(as_array, blocks))), DENSE)
    np.testing.assert_array_equal(matrix, DENSE)


def test_a_stream_may_reuse_its_buffer(mw):
    def rows(buffer):
        for row in DENSE:
            buffer[:] = row
            yield buffer

    np.testing.assert_array_equal(mw.put(rows(np.empty(30))), DENSE)


def test_indices_widen_when_the_non_zeros_need_it(mw, monkeypatch):
    matrix = mw.put(SPARSE[start : start + 20].astype(kind) for start, kind in [(0, "f4"), (20, "f8")])
    monkeypatch.setattr(downloads, "MAX_ENTRIES", 100)
    result = matrix.get()
    assert result.indices.dtype == result.indptr.dtype == np.int64
    np.testing.assert_array_equal(result.toarray(), DENSE)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_a_matrix_shares_nothing_with_the_callers_arrays(mw, form):
    given = form(DENSE)
    matrix = mw.put(given)
    product = mw.multiply(matrix, form(np.eye(30)))
    for array in given, matrix.get(), product.get(), mw.multiply(matrix, form(np.eye(30))).get():
        array *= 0
    np.testing.assert_array_equal(matrix, DENSE)
    np.testing.assert_array_equal(product, DENSE)


def corrupted(matrix, field, position, value):
    matrix = matrix.copy()
    getattr(matrix, field)[position] = value
    return matrix


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.where(np.arange(1200).reshape(40, 30) == 37 * 30 + 4, np.nan, 1), "row 37: column 4 is NaN"),
        (corrupted(SPARSE, "data", -1, np.inf), "row 39: column .* is infinite"),
        (corrupted(SPARSE, "indices", -1, 30), "row 39: the column index 30 is out of range"),
        (corrupted(SPARSE, "indices", 0, -1), "row 0: the column index -1 is out of range"),
        (corrupted(SPARSE, "indptr", 5, 10**6), "index pointers"),
        (corrupted(SPARSE.tocsc(), "indices", 3, 99), "row index 99 is out of range"),
        (corrupted(SPARSE.tocoo(), "col", 3, -2), "column index -2 is out of range"),
        (sp.csr_array(([1e308, 1e308], [0, 0], [0, 2]), (1, 1)), "row 0: column 0 is infinite"),
        (np.ones(3), "two dimensions"),
        (np.ones((2, 2), complex), "real numbers"),
        ([[1, 2], [3]], "not a matrix of numbers"),
        ([np.ones((2, 3)), np.ones((2, 4))], "rows from 2 on have 4 columns"),
        (["text", 3], "row 1 is a int"),
        ({"a": 1}, "not a matrix"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_matrices_are_refused_and_leave_nothing(mw, source, message):
    before = ids(mw)
    with pytest.raises(mixwell.InvalidInput, match=message):
        mw.put(source)
    assert ids(mw) <= before


def test_a_named_matrix_stays_until_it_is_deleted(mw, name):
    id = mw.put(SPARSE, name=name).id
    gc.collect()
    with pytest.raises(mixwell.AlreadyExists, match=name):
        mw.put(DENSE, name=name)
    first = mw.matrix(name)
    assert (first.id, first.name) == (id, name)
    np.testing.assert_array_equal(first, DENSE)
    mw.multiply(first, np.eye(30) * 2).keep(name, replace=True)
    np.testing.assert_array_equal(mw.matrix(name), 2 * DENSE)
    assert [info.shape for info in mw.matrices() if info.name == name] == [(40, 30)]
    mw.matrix(name).delete()
    for use in (first.get, lambda: mw.matrix(name)):
        with pytest.raises(mixwell.NotFound):
            use()


def test_an_unnamed_matrix_goes_with_its_handle(mw):
    before = ids(mw)
    product = mw.multiply(SPARSE, SPARSE.T)
    assert ids(mw) - before == {product.id}
    del product
    eventually(lambda: ids(mw) <= before)


def test_a_deleted_handle_is_refused(mw):
    matrix = mw.put(DENSE)
    matrix.delete()
    for use in (matrix.get, matrix.delete, matrix.transpose, lambda: mw.multiply(matrix, DENSE.T)):
        with pytest.raises(mixwell.NotFound, match="deleted"):
            use()


@pytest.mark.parametrize("settings", [{}, {"min_df": 2}, {"max_features": 4}])
def test_documents_become_tf_idf_rows(mw, settings):
    reference = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+", **settings)
    if "max_features" in settings:  # ours counts documents, where scikit-learn counts occurrences
        reference.set_params(vocabulary=["cat", "dog", "sat", "the"])
    expected = reference.fit_transform(DOCUMENTS).toarray()
    matrix = mw.put(DOCUMENTS, **settings)
    assert matrix.terms == list(reference.get_feature_names_out())
    np.testing.assert_allclose(matrix, expected, atol=1e-6)
    new = ["the unseen cat", None]
    np.testing.assert_allclose(
        mw.put(new, like=matrix), reference.transform([new[0], ""]).toarray(), atol=1e-6
    )
    assert mw.put(iter(DOCUMENTS), **settings).vocabulary == matrix.vocabulary


def test_the_columns_of_two_data_frames_are_compared_by_name(mw):
    table = pd.DataFrame({"a": [1, 0], "b": [0, 1]})
    assert mw.similarity(table, table[["b", "a"]], top_k=1).pairs() == [(0, 0, 1), (1, 1, 1)]


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
def test_a_table_of_one_text_is_documents_and_other_text_is_named(mw, table):
    texts = ["a red fox", "a red dog", "blue sky"]
    assert (mw.put(table({"body": texts})).get() != mw.put(texts).get()).nnz == 0
    with pytest.raises(mixwell.InvalidInput, match="the column 'body' holds text"):
        mw.put(table({"size": [1, 2, 3], "body": texts}))


def test_a_deleted_matrix_is_freed_without_the_garbage_collector():
    with mixwell.connect() as mw:
        gc.disable()
        try:
            mw.put(np.ones((500, 500))).delete()
            assert mw._transport.worker.blocks.worker.memory.used == 0
        finally:
            gc.enable()
