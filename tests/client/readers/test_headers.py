"""A header is never learnt as a row, and no row is lost above the table."""

import pytest

import mixwell
from mixwell.readers import source
from mixwell.readers.examples import ExampleFile
from mixwell.readers.options import ReadOptions

REVIEWS = "good film,pos\nbad film,neg\n" * 10
LABELS = ["pos", "neg"] * 10


@pytest.fixture
def labels(tmp_path):
    def labels(text, label, **options):
        (path := tmp_path / "data.csv").write_text(text)
        with ExampleFile(path, label, options=ReadOptions.of(**options)) as file:
            found = [value for chunk in file.chunks() for value in chunk.y]
            labels.skipped = file.table.skipped
        return found

    return labels


def test_a_header_above_text_is_not_learnt_when_the_label_is_a_position(labels):
    with pytest.raises(mixwell.InvalidInput, match=r"line 1.*'mood'.*--header or --no-header"):
        labels("text,mood\n" + REVIEWS, -1)
    assert labels("text,mood\n" + REVIEWS, -1, header=True) == labels(REVIEWS, -1) == LABELS
    assert labels("so so,mild\n" + REVIEWS, -1, header=False) == ["mild", *LABELS]


@pytest.mark.parametrize("block_bytes", [100, 1 << 20])
@pytest.mark.parametrize("rows", [REVIEWS, "1,pos\n2,neg\n" * 10], ids=["text", "numbers"])
def test_joined_files_bring_their_headers(labels, monkeypatch, rows, block_bytes):
    monkeypatch.setattr(source, "BLOCK_BYTES", block_bytes)
    assert labels(("\ufeffx,mood\n" + rows) * 3, "mood") == LABELS * 3
    assert labels.skipped == {"repeated header": 2}


def test_a_title_may_have_a_comma(labels):
    assert labels("Reviews, March 2024\ntext,mood\n" + REVIEWS, "mood") == LABELS
    assert labels.skipped == {"title": 1}


def test_the_first_text_may_start_like_a_comment(labels):
    assert labels("## Great,pos\n" + REVIEWS, -1) == ["pos", *LABELS]
    assert labels("# a note, and more\n" + REVIEWS, -1) == LABELS


def test_comments_above_the_table_are_counted(labels):
    assert labels("# one\n# two\ntext,mood\n" + REVIEWS, "mood") == LABELS
    assert labels.skipped == {"comment": 2}


def test_an_empty_text_in_a_single_column_is_a_row(tmp_path):
    (path := tmp_path / "texts.csv").write_text('text\ngood\n""\n\nbad\n')
    with ExampleFile(path, purpose="predict", options=ReadOptions.of(header=True)) as file:
        assert next(file.chunks()).X["text"].to_pylist() == ["good", None, "bad"]


def test_a_row_that_starts_with_a_hash_is_not_dropped(labels):
    for text in "id,x,y\n1,2,a\n#3,4,b\n4,1,a\n", "text,y\nhi,a\n#win big, now,b\nho,a\n":
        with pytest.raises(mixwell.InvalidInput, match=r"line 3.*--comments or --no-comments"):
            labels(text, "y")
        assert labels(text, "y", comments=True) == ["a", "a"]


def test_a_label_may_be_spelt_like_its_column(labels):
    assert labels("x,y\nunknown,y\n2,n\n3,y\n4,n\n", "y", missing="unknown") == list("ynyn")
    assert not labels.skipped


def test_a_header_may_leave_most_columns_unnamed(labels):
    rows = "x,p,q,r,u\nz,p,q,r,v\n" * 3
    for title in "", "Survey,,,,\n":
        assert labels(title + "text,,,,y\n" + rows, -1, header=True) == list("uv" * 3)
        assert labels(title + "a,b,c,d,y\n" + rows, -1, header=True) == list("uv" * 3)


def test_bars_within_a_field_do_not_split_it(labels):
    assert labels("a|b,1,x\nc|d,2,y\ne|f,3,x\n", -1) == list("xyx")
    assert labels("a|1,5|x\nc|2,5|y\ne|3,5|x\n", -1) == list("xyx")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_mark_names_its_encoding(labels, encoding):
    text = "a,y\n1,u\n2,v\n".encode(encoding).decode()
    with pytest.raises(mixwell.InvalidInput, match=f"--encoding {encoding}"):
        labels(text, "y")
    assert labels(text, "y", encoding=encoding) == ["u", "v"]


def test_svmlight_with_words_for_labels(labels):
    with pytest.raises(mixwell.InvalidInput, match="svmlight, whose labels must be numbers, not 'spam'"):
        labels("spam 1:2 3:1\nham 1:1 2:1\n", None)
