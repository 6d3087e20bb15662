"""Files in and out. They are read by the client, so one way of running is enough."""

import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

import mixwell
from mixwell.batch import sources
from tests.core.batch.matrices import as_array, random_sparse
from tests.shared_data import shared

SMALL = [[0, 1.5, 0], [0, 0, -2], [3, 0, 0]]


@pytest.fixture(scope="module")
def mw():
    with mixwell.connect() as connection:
        yield connection


def written(tmp_path, name, text):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


@pytest.mark.parametrize("name", ["m.mtx", "m.mtx.gz", "m.npy", "M.NPZ", "m.txt", "m.csv", "m.tsv.gz", "m"])
@pytest.mark.parametrize("kind", ["sparse", "dense", "empty ends", "zeros"])
def test_what_is_saved_is_read_again(mw, tmp_path, name, kind):
    matrix = random_sparse(30, 20, 0.3) / 7
    if kind == "empty ends":
        matrix.resize(33, 25)
    matrix = {"dense": matrix.toarray(), "zeros": sp.csr_array((3, 4))}.get(kind, matrix)
    mw.put(matrix).save(tmp_path / name)
    np.testing.assert_array_equal(mw.put(tmp_path / name), as_array(matrix))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_other_programs_read_what_is_saved(mw, tmp_path):
    matrix = random_sparse(30, 20, 0.3) / 7
    readers = {
        "m.mtx": scipy.io.mmread,
        "m.npy": np.load,
        "m.npz": sp.load_npz,
        "m.txt": lambda path: sp.coo_array(((t := np.loadtxt(path).T)[2], t[:2].astype(int))),
    }
    for name, read in readers.items():
        mw.put(matrix).save(tmp_path / name)
        np.testing.assert_array_equal(as_array(read(tmp_path / name)), matrix.toarray())


def test_every_matrix_market_sample_loads(mw):
    paths = sorted(shared("data/formats/mtx").glob("*.mtx"))
    assert paths
    for path in paths:
        np.testing.assert_array_equal(mw.put(path), as_array(scipy.io.mmread(path)), path.name)


@pytest.mark.parametrize(
    "text",
    [
        "0 1 1.5\n1 2 -2\n2 0 3",
        "\ufeff# made by hand\r\n0\t1\t1\r\n\r\n1\t2\t-2\r\n2\t0\t3\r\n0\t1\t.5\r\n",
        "My matrix\n\nRow;Column;Value\n0;1;1,5\n1;2;-2\n2;0;3\n",
        "value,row,col\n1.5,0,1\n-2,1,2\n3,2,0\n",
        pd.DataFrame({"user": [0, 1, 2], "item": [1, 2, 0], "rating": [1.5, -2, 3]}).to_csv(),
        "  0.0e+00   1.0e+00   1.5e+00\n  1.0e+00   2.0e+00  -2.0e+00\n  2.0e+00   0.0e+00   3.0e+00\n",
        "\ufeff%%MatrixMarket matrix coordinate real general\r\n3 3 3\r\n1 2 1.5\r\n2 3 -2\r\n3 1 3",
        gzip.compress(b"0 1 1.5\n1 2 -2\n2 0 3\n"),
    ],
    ids=range(8),
)
def test_elements_as_people_save_them(mw, tmp_path, text):
    matrix = mw.put(written(tmp_path, "m.txt", text))
    assert matrix.sparse
    np.testing.assert_array_equal(matrix, SMALL)


def test_tables_of_numbers_are_dense(mw, tmp_path):
    np.testing.assert_array_equal(mw.put(written(tmp_path, "a", "1 2\n3 4\n")), [[1, 2], [3, 4]])
    np.testing.assert_array_equal(mw.put(written(tmp_path, "b", "0.5 1.5 2\n")), [[0.5, 1.5, 2]])
    np.testing.assert_array_equal(mw.put(written(tmp_path, "c", "1 2 3\n"), layout="dense"), [[1, 2, 3]])
    table = written(tmp_path, "d.csv", "x,y,kind\n1,2,cat\n3,4,dog\n")
    np.testing.assert_array_equal(mw.put(table, ignore="kind"), [[1, 2], [3, 4]])


def test_files_of_elements_may_end_before_their_empty_rows_and_columns(mw, tmp_path):
    a, b = written(tmp_path, "a", "0 0 2\n1 1 3\n"), written(tmp_path, "b", "0 0 5\n3 1 7\n")
    np.testing.assert_array_equal(mw.multiply(a, b), [[10, 0], [0, 0]])
    assert mw.multiply(b, b).shape == (4, 4)
    with pytest.raises(mixwell.InvalidInput, match="cannot multiply"):
        mw.multiply(written(tmp_path, "c", "# shape 2 2\n0 0 2\n"), b)


def test_a_glob_gives_blocks_of_rows_in_order_or_the_elements_of_one_matrix(mw, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_STREAMED_BYTES", 32)
    whole = np.arange(132.0).reshape(33, 4)
    for part in range(11):
        np.save(tmp_path / f"rows-{part}.npy", whole[3 * part : 3 * part + 3])
    np.testing.assert_array_equal(mw.put(str(tmp_path / "rows-*.npy")), whole)
    written(tmp_path, "part-0", "2 0 3\n0 1 1.5\n"), written(tmp_path, "part-1", "1 2 -2\n")
    np.testing.assert_array_equal(mw.put(tmp_path / "part-*"), SMALL)


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("d.txt", "Red fox, 3 hens\n\nblue fox\n\n", {}),
        ("d.jsonl", '{"id": 1, "text": "Red fox, 3 hens"}\n{"id": 2}\n{"id": 3, "text": "blue fox"}\n', {}),
        ("d.csv", 'id,Body\n1,"Red fox, 3 hens"\n2,\n3,blue fox\n', {"column": "body"}),
    ],
)
def test_documents_keep_their_rows(mw, tmp_path, name, text, options):
    matrix = mw.put(written(tmp_path, name, text), **options)
    assert matrix.terms == ["3", "blue", "fox", "hens", "red"]
    assert np.diff(matrix.get().indptr).tolist() == [4, 0, 2]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.txt", "0 0 1\n-1 2 3\n1 1 1\n", "line 2: the row index -1 is out of range"),
        ("m.txt", "0 0 1\n1 2.5 3\n1 1 1\n", "line 2: the column index 2.5"),
        ("m.txt", "# shape 2 2\n0 0 1\n1 2 3\n", "line 3: the column index 2 is out of range"),
        ("m.txt", "0 0 1\n1 1 nan\n2 2 1\n", "line 2.*missing or NaN"),
        ("m.txt", "0 0 1\n1 1 1\n2 2\n3 3 1\n", "line 3"),
        ("m.csv", "row,column\n1,2\n3,4\n", "elements are `row column value`"),
        ("m.csv", "x,y\n1,2\n#DIV/0!,4\n5,6\n7,8\n", "line 3"),
        ("m.csv", "x,kind\n1,cat\n3,dog\n", "'kind' holds no numbers"),
        ("m.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n3 1 1\n", "Line 3.*out of bounds"),
        ("m.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1\n", "Truncated"),
        ("m.mtx", "%%MatrixMarket matrix coordinate complex general\n1 1 1\n1 1 1 1\n", "real numbers"),
        ("m.mtx", "2 2 1\n1 1 1\n", "Matrix Market"),
        ("m.npy", "0 0 1\n", "not a NumPy file"),
        ("m.npz", b"PK\x03\x04 cut short", "cannot read"),
        ("m.txt", "", "empty"),
    ],
)
def test_bad_files(mw, tmp_path, name, text, message):
    with pytest.raises(mixwell.InvalidInput, match=message):
        mw.put(written(tmp_path, name, text))


def test_a_pickle_in_a_numpy_file_is_not_loaded(mw, tmp_path):
    np.save(tmp_path / "m.npy", np.array([[{}]], object))
    with pytest.raises(mixwell.InvalidInput, match="Python objects"):
        mw.put(tmp_path / "m.npy")


@pytest.mark.parametrize(
    "text", ["1 2 3\n4 5 6\n7 8 9\n", "1 0 0\n0 1 0\n0 0 1\n", "age,height,weight\n30,180,80\n25,170,60\n"]
)
def test_three_columns_of_whole_numbers_that_may_be_rows_need_a_layout(mw, tmp_path, text):
    path = written(tmp_path, "m.txt", text)
    with pytest.raises(mixwell.InvalidInput, match="--layout dense or --layout elements"):
        mw.put(path)
    assert mw.put(path, layout="dense").shape[1] == 3
    assert mw.put(path, layout="elements").sparse
