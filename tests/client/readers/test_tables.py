"""Tables as people save them give the clean file's result, or an error with its line and cause."""

import csv
import datetime
import gzip
import io
import json
import re
import uuid

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import mixwell
from mixwell.inputs import as_list
from mixwell.readers import source as source_module
from mixwell.readers.examples import ExampleFile
from mixwell.readers.options import ReadOptions
from mixwell.readers.source import Source
from mixwell.readers.svmlight import read_svmlight
from mixwell.readers.table import Table
from tests.shared_data import shared

CLEAN = "town,area,built,label\nOld Port,1234.5,2021-03-04,yes\nZürich,-2.25,2021-04-15,no\nHill,,2021-05-16,yes\n"
EXPECTED = {
    "town": ["Old Port", "Zürich", "Hill"],
    "area": [1234.5, -2.25, None],
    "built": [
        datetime.datetime(2021, m, d, tzinfo=datetime.UTC).timestamp() for m, d in [(3, 4), (4, 15), (5, 16)]
    ],
    "label": ["yes", "no", "yes"],
}
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, known=(), name="it's [a] *file", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        with Source(tmp_path / name, ReadOptions.of(**options)) as source:
            read.table = Table(source, known)
            columns = {}
            for rows in read.table.read():
                for column in columns.keys() | rows.columns.keys():
                    values = (
                        rows.columns[column].to_pylist() if column in rows.columns else [None] * rows.count
                    )
                    columns.setdefault(column, [None] * (read.table.rows_read - rows.count)).extend(values)
                read.extras = rows.extras
            return columns

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(source_module, "BLOCK_BYTES", 300)


def dates_as(format):
    return re.sub(r"2021-\d\d-\d\d", lambda day: datetime.date.fromisoformat(day[0]).strftime(format), CLEAN)


SAVED_OTHERWISE = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "runs of spaces": " " + CLEAN.replace(",,", ",NA,").replace(",", "   ").replace("Old Port", '"Old Port"'),
    "padding": CLEAN.replace(",", " ,  "),
    "padded quotes": CLEAN.replace("yes", '   "yes" '),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typographic digits": CLEAN.replace("-2.25", "−２.25"),
    "units": CLEAN.replace("1234.5", "1234.5 m²").replace("2.25", "2.25 m²"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("2.25", "$2.25"),
    "loose accents": CLEAN.replace("ü", "u\u0308").replace(" ", "\xa0"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "question mark": CLEAN.replace(",,", ", ?,"),
    "blank rows": "\n" + CLEAN.replace("no\n", "no\n\n  \n,,,\n") + ",,,\n\n",
    "comments": '# from "the, survey\n' + CLEAN.replace("no\n", "no\n# half way\n%%\n") + "#end",
    "title": "Flats in 2021\n\n" + CLEAN,
    "padded titles": "Flats,,,\nExported:,today,,\n,,,\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + SEMICOLONS,
    "delimiter ends each line": CLEAN.replace("\n", ",\n"),
    "delimiter ends each row": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "commented header": "# " + CLEAN,
    "day first": dates_as("%d/%m/%Y"),
    "month first": dates_as("%m/%d/%Y"),
    "month names": dates_as("%d %b %Y"),
}


@pytest.mark.parametrize("how", SAVED_OTHERWISE)
def test_a_file_saved_otherwise_gives_the_clean_result(read, how):
    assert read(SAVED_OTHERWISE[how], known=["label"] if "header" in how else []) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(mixwell.InvalidInput, match=rf"line {3 if '1252' in encoding else 1}: .*--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == EXPECTED


GOOD = "a,b,c\n" + "1.5,x,3\n" * 200


@pytest.mark.parametrize("blocks", ["one block", "many blocks"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "1,x,3,4\n", "line 202: '1,x,3,4' has 4 fields, but the table has 3"),
        (GOOD + "1,x\n" + GOOD[6:], "line 202: '1,x' has 2 fields"),
        ("a,b,c\n1,x\n" + GOOD[6:], "line 2: '1,x' has 2 fields"),
        ("1,x\n" + GOOD[6:], "line 1: '1,x' has 2 fields"),
        (GOOD + '1,"x\ny",3\n\n# note\nabout 2,x,3\n', "line 206, column 'a': 'about 2' is not a number"),
        (GOOD + "1,x,-inf\n", "line 202, column 'c': the value is infinite"),
        (GOOD + '1,"x,3\n' + GOOD[6:], "line 202: a field starts with a quote but does not end"),
        (GOOD + '1,"x"y,3\n' + GOOD[6:], "line 202: a field starts with a quote but does not end"),
        (GOOD.replace("\n", ",\n") + "1,x,3,4\n", "line 202: '1,x,3,4' has 4 fields"),
        ('{"a": 1}\n' * 200 + '{"a": 1}{"a": 1}\n', "line 201, character 9: Extra data"),
        (GOOD + "Total,,600\n", "line 202: 'Total' seems to start a row of totals"),
        (GOOD.replace(",", ";") + "3,14;x;1\n", "line 202, column 'a': '3,14' is not a number"),
        ("a,b,a\n" + GOOD[6:], "line 1: the header names 'a' more than once"),
        ("a,b,c\nkg,,m\n" + GOOD[6:], "line 2, column 'a': 'kg' is not a number"),
        ("d,n\n01/02/2024,1\n03/04/2024,2\n", "line 2, column 'd': '01/02/2024' can be read in two ways"),
        (
            "a;b\n1.234;1\n5;2\n",
            "line 2, column 'a': '1.234' can be read in two ways; say which with --decimal",
        ),
        ("t,n\na,1\n# 1 fan,2\n", "line 3: '# 1 fan,2' may be a comment or a row"),
        ('{"a": 1}\n' * 200 + '{"a": 1\n', "line 201, character 8: Expecting"),
        ('{"a": 1}\n' * 200 + "[1]\n", "line 201: [1] is not a JSON object"),
        ('{"a": 1}\n' * 200 + '\n{"a": "many"}\n', "line 202, column 'a': 'many' is not a number"),
        ('{"a": "x"}\n{"a": "\\ud800"}\n', "line 2: the text of 'a' is not valid Unicode"),
        ("", "is empty"),
        ("a,b\n\n", "has no rows"),
        (gzip.compress(GOOD.encode())[:-10], "damaged or unfinished gzip file"),
        (b"PAR1 and no more", "damaged or unfinished Parquet file"),
        (b"PK\x03\x04....", "save it as CSV"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_fault_is_named_with_its_line(read, request, blocks, text, message):
    if blocks == "many blocks":
        request.getfixturevalue("small_blocks")
    with pytest.raises(mixwell.InvalidInput, match=re.escape(message)):
        read(text, known=["a"])


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("zip,n\n007,1\n10115,2\n", {}, {"zip": ["007", "10115"], "n": [1, 2]}),
        ("zip,n\n7,1\n10115,2\n", {"text": "ZIP", "ignore": 2}, {"zip": ["7", "10115"]}),
        ("hour,n\n07,1\n12,2\n", {"number": "hour"}, {"hour": [7, 12], "n": [1, 2]}),
        ("size,n\n1 kg,1\n900 g,2\n", {}, {"size": ["1 kg", "900 g"], "n": [1, 2]}),
        ('{"a": "1.5"}\n{"a": "2"}\n', {}, {"a": [1.5, 2]}),
        ("1,a\n2,b\n", {}, {"column 1": [1, 2], "column 2": ["a", "b"]}),
        ("1,2\n3,4\n", {"header": True}, {"1": [3], "2": [4]}),
        ("0,1,2\n.5,1,2\n", {}, {"0": [0.5], "1": [1], "2": [2]}),
        ('"a" "b"\n"r1" 1 2\n"r2" 3 4\n', {}, {"column 1": ["r1", "r2"], "a": [1, 3], "b": [2, 4]}),
        ("a b\n1,5 2\n2,5 3\n", {}, {"a": [1.5, 2.5], "b": [2, 3]}),
        ("a;b\n1.234;0,5\n5;2\n", {}, {"a": [1234, 5], "b": [0.5, 2]}),
        ("a;b\n1.234;1\n", {"decimal": "."}, {"a": [1.234], "b": [1]}),
        ("d,n\n02/01/1970,1\n", {"date_format": "%d/%m/%Y"}, {"d": [86400], "n": [1]}),
        ("ok,n\nTRUE,-999\nfalse,2\n", {"missing": "-999"}, {"ok": [1, 0], "n": [None, 2]}),
        ("land,n\nNA,NA\nEU,2\n", {"missing": ""}, {"land": ["NA", "EU"], "n": [None, 2]}),
        ("tag,n\n#red,1\n%5,2\n", {}, {"tag": ["#red", "%5"], "n": [1, 2]}),
        ("t,n\na,1\n# 1 fan,2\n", {"comments": False}, {"t": ["a", "# 1 fan"], "n": [1, 2]}),
        ("% sym\n% 2 2\n1 2\n2 3\n", {}, {"column 1": [1, 2], "column 2": [2, 3]}),
        ('n\tt\n1\t"open\n2\tshut"\n3\t"a ""b"""\n', {}, {"n": [1, 2, 3], "t": ['"open', 'shut"', 'a "b"']}),
        ('n\tt\n1\t"two\nlines"\n2\tb\n', {}, {"n": [1, 2], "t": ["two\nlines", "b"]}),
        ('text\none thing\n"two, three"\n', {"header": True}, {"text": ["one thing", "two, three"]}),
        ('{"a": "7", "d": "2021-03-04", "b": true}\n', {}, {"a": ["7"], "d": ["2021-03-04"], "b": [True]}),
        ('// a note\n{"a": 1}\n \n{"a": "n/a"}\n{"a": "2.5"}\n', {}, {"a": [1, None, 2.5]}),
        ('[\n{"a": 1, "A": 2},\n{"a": null}\n]', {}, {"a": [1, None], "A": [2, None]}),
        ('{"a": 1, "A": 2}\n', {}, {"a": [1], "A": [2]}),
    ],
)
def test_small_files(read, text, options, expected):
    assert read(text, **options) == expected


def test_skipped_lines_are_counted(read):
    read("Flats\n" + CLEAN + "# one\n# two\n")
    assert read.table.skipped == {"title": 1, "comment": 2}


@pytest.mark.parametrize(
    ("late", "expected"),
    [
        ({"n": 1.5, "ok": True, "t": "x"}, {"n": 1.5}),
        ({"n": 2**53 + 1, "ok": True, "t": "x"}, {"n": 2**53 + 1}),
        ({"n": 1, "ok": 2, "t": "x"}, {"ok": 2}),
        ({"n": 1, "ok": True, "t": 7}, {"t": "7"}),
        ({"n": 1, "ok": True, "t": "x", "new": 3}, {"new": 3}),
    ],
)
def test_json_that_changes_late_loses_nothing(read, small_blocks, late, expected):
    columns = read('{"n": 1, "ok": true, "t": "x"}\n' * 100 + " " * 300 + json.dumps(late))
    assert {name: columns[name][-1] for name in expected} == expected


def test_nested_and_rare_json_fields_stay_with_their_records(read, small_blocks, monkeypatch):
    read('{"t": "x"}\n' * 100 + " " * 300 + '{"t": ["a b", "c"]}')
    assert read.extras == [{"t": ["a b", "c"]}]
    monkeypatch.setattr(source_module, "BLOCK_BYTES", 1 << 20)
    assert read("".join(f'{{"y": 1, "word{n}": 2}}\n' for n in range(500))) == {"y": [1] * 500}
    assert read.extras == [{f"word{n}": 2} for n in range(500)]


def test_a_late_fraction_leaves_other_whole_numbers_whole(read, small_blocks):
    rows = '{"id": 12345678901234, "x": 1}\n' * 100
    found = read(rows + '{"id": 12345678901234, "x": 1.5}\n' + rows, text="id")
    assert set(found["id"]) == {"12345678901234"} and found["x"][100] == 1.5


IN_BULK_AND_BY_LINE = pytest.mark.parametrize("junk", ["", "# a comment, which Arrow refuses\n"])


@IN_BULK_AND_BY_LINE
def test_inner_fields_that_are_named_become_columns(read, junk):
    rows = '{"a": {"b": {"c": 1}, "day": "2021-03-04", "z": 0}}\n{"a": null}\n{"a": {"b": {"c": 2.5}}}\n'
    found = read(junk + rows, ["a.b.c"], text="A.Day")
    assert found == {"a.b.c": [1, None, 2.5], "a.day": ["2021-03-04", None, None]}
    assert read(junk + '{"a.b": 1, "a": {"b": 2}}\n') == {"a.b": [1]} and read.extras == [{"a": {"b": 2}}]


@IN_BULK_AND_BY_LINE
@pytest.mark.parametrize(
    "values", [["1.10", "1.1"], [" x ", "NA"], [1, 2, "high"], [0.5, True], [1] * 40 + ["high"] * 40]
)
def test_inner_fields_reach_the_model_as_a_dict_has_them(tmp_path, small_blocks, junk, values):
    lines = (json.dumps({"y": "a", "user": {"v": value}}) + "\n" for value in values)
    (path := tmp_path / "file").write_text(junk + "".join(lines))
    with ExampleFile(path, -1) as file:
        records = [record for X, _, _ in file for record in as_list(X)]
    assert file.label == "y"
    assert [record.get("user.v") or record["user"]["v"] for record in records] == values


def test_iso_dates_agree_with_python(read):
    for days in ["2021-03-04 05:06:07.25", "1850-01-01"], ["2021-03-04T05:06:07+02:00", "2021-03-04T05:06Z"]:
        moments = map(datetime.datetime.fromisoformat, days)
        seconds = [moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() for moment in moments]
        assert read("d,n\n" + "".join(f"{day},1\n" for day in days))["d"] == seconds


def test_parquet_has_one_column_for_a_struct_and_text_for_uuids(read):
    ids = pa.array([uuid.UUID(int=7).bytes], pa.binary(16)).cast(pa.uuid())
    homes = [{"town": " Ely", "rooms": 3}]
    pyarrow.parquet.write_table(pa.table({"home": homes, "id": ids}), file := io.BytesIO())
    assert read(file.getvalue()) == {"home": homes, "id": [str(uuid.UUID(int=7))]}
    assert list(read(file.getvalue(), ignore="home")) == list(read(file.getvalue(), ignore=1)) == ["id"]


def test_parquet_moments_need_no_pandas_and_durations_keep_their_unit(read):
    moments, spans = pa.array([1_000_002_003], pa.timestamp("ns")), pa.array([5], pa.duration("ns"))
    table = pa.table({"at": moments, "in": pa.StructArray.from_arrays([moments, spans], ["at", "for"])})
    table = table.append_column("all", pa.ListArray.from_arrays([0, 1], moments)).append_column("for", spans)
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    at = datetime.datetime(1970, 1, 1, 0, 0, 1, 2)
    assert read(file.getvalue()) == {"at": [at], "in": [{"at": at, "for": 5}], "all": [[at]], "for": [5]}


def test_parquet_from_spark_keeps_its_far_dates(read):
    table = pa.table({"until": [datetime.datetime(9999, 12, 31)]})
    pyarrow.parquet.write_table(table, file := io.BytesIO(), use_deprecated_int96_timestamps=True)
    assert read(file.getvalue()) == table.to_pydict()


def test_parquet_keeps_its_types_even_gzipped(read):
    table = pd.DataFrame({"zip": ["7", "8"], "n": [1, 2], "kind": pd.Categorical(["a", None])}, index=[5, 3])
    assert read(gzip.compress(table.to_parquet())) == {"zip": ["7", "8"], "n": [1, 2], "kind": ["a", None]}


@hypothesis.settings(suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture], max_examples=80)
@hypothesis.given(
    st.lists(
        st.tuples(st.none() | st.floats(-1e9, 1e9), st.text('ab ,;\t"\n#é', max_size=12), st.booleans()),
        min_size=1,
        max_size=40,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_python_writes_is_read_back_across_blocks(read, small_blocks, rows, delimiter, quoting):
    rows = [(0.5, "", False)] * 30 + rows
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerow(["n", "t"])
    for number, words, has_junk in rows:
        writer.writerow([number, f"<{words}>"])
        text.write("  \n# a comment\n" if has_junk else "")
    assert read(text.getvalue()) == {"n": [row[0] for row in rows], "t": [f"<{row[1]}>" for row in rows]}


def test_a_record_past_the_limit_is_refused(read, small_blocks, monkeypatch):
    monkeypatch.setattr(source_module, "MAX_RECORD_BYTES", 1 << 10)
    with pytest.raises(mixwell.LimitExceeded, match="line 202"):
        read(GOOD + "x" * 2000)


def test_svmlight_blocks_join_and_faults_name_their_line(tmp_path, small_blocks):
    (path := tmp_path / "data").write_text("# made up\n" + "+1 1:2\n" * 100 + "-1 qid:3 4:0.5 # last\n")
    with Source(path, ReadOptions(first_index=1)) as source:
        X, y = read_svmlight(source)
    assert X.toarray().tolist() == [[2, 0, 0, 0]] * 100 + [[0, 0, 0, 0.5]] and y.tolist() == [1] * 100 + [-1]
    for line, cause in (
        ("1 2:x", "could not convert"),
        ("1,2 1:1", "exactly one label"),
        ("1 1:inf", "finite"),
        ("1 1:1e999", "finite"),
        ("1 2:1 1:1", "sorted"),
        ("1 1:2:3", "could not convert"),
        ("1 1:2 3", "unpack"),
    ):
        path.write_text("+1 1:2\n" * 100 + f"{line}\n+1 1:2\n")
        with Source(path) as source, pytest.raises(mixwell.InvalidInput, match=f"line 101: .*{cause}"):
            read_svmlight(source)


@pytest.mark.parametrize(
    ("file", "pandas_options"),
    [
        ("regression/abalone.csv", {"header": None}),
        ("regression/california-housing.csv.gz", {}),
        ("svm/iris.csv", {"header": None}),
        ("svm/wine.csv", {"header": None}),
        ("nmf/digits.csv.gz", {"header": None}),
        ("nmf/ALL_AML_data.txt.gz", {"header": None, "sep": r"\s+"}),
        ("graphs/wiki-Vote.txt.gz", {"header": None, "sep": "\t", "comment": "#"}),
        ("graphs/ldbc/example-directed.e", {"header": None, "sep": " "}),
    ],
)
def test_public_tables_agree_with_pandas(file, pandas_options):
    expected = pd.read_csv(shared(f"data/{file}"), **pandas_options)
    with Source(shared(f"data/{file}")) as source:
        found = pd.concat(
            pd.DataFrame({k: v.to_pandas() for k, v in rows.columns.items()}) for rows in Table(source).read()
        )
    pd.testing.assert_frame_equal(found.set_axis(expected.columns, axis=1), expected, check_dtype=False)


def test_public_svmlight_files_agree_with_scikit_learn():
    from sklearn.datasets import load_svmlight_file

    for path in [*shared("data/formats/svmlight").iterdir(), shared("data/svm/heart_scale")]:
        with Source(path) as source:
            assert source.format == "svmlight"
            X, _ = read_svmlight(source, with_targets=False)
        expected, _ = load_svmlight_file(str(path), zero_based=True, multilabel=True)
        assert np.array_equal(X.toarray(), expected.toarray())
