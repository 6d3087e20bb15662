"""A file whose fields are not the model's is never answered in silence."""

import json

import pytest
from typer.testing import CliRunner

from mixwell.readers import source
from mixwell_cli.main import app
from mixwell_core.errors import InvalidInput

PEOPLE = '{"age":70,"home":{"town":"Ely"},"y":"a"}\n{"age":20,"home":{"town":"York"},"y":"b"}\n' * 5


@pytest.fixture
def run(tmp_path):
    def run(command, text, *options):
        (path := tmp_path / "data").write_text(text)
        arguments = [command, "m", path, *options, "--data-dir", tmp_path / "models"]
        return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)

    return run


def said(result):
    return " ".join(result.stderr.split())


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_json_lines_without_the_models_fields(run, monkeypatch, command):
    assert run("train", PEOPLE, "--label", "y").exit_code == 0
    for keys in '"foo":70', '"foo":70,"bar":{"x":1}', '"home":{"x":1}':
        with pytest.raises(InvalidInput, match=r"none of the model's fields: age, home\.town"):
            run(command, f'{{{keys},"y":"a"}}\n', "--label", "y")
    for right, wrong, field in ("age", "ages", "age"), ("town", "twon", "home.town"):
        result = run(command, PEOPLE.replace(right, wrong), "--label", "y")
        assert result.exit_code == 0 and f"lacks fields that the model learnt from: {field}." in said(result)
    monkeypatch.setattr(source, "BLOCK_BYTES", 100)
    result = run(command, '{"AGE":3,"y":"b"}\n' * 50 + PEOPLE, "--label", "y")
    assert result.exit_code == 0 and "lacks" not in said(result)


TEXTS = "text,y\n" + "good fine,pos\nbad awful,neg\n" * 5


@pytest.mark.parametrize(("field", "is_noted"), [("Txet", True), ("TEXT", False), ("t*", False)])
def test_a_rule_for_no_column(run, field, is_noted):
    result = run("train", TEXTS, "--label", "y", "--features", f'[{{"kind":"words","field":"{field}"}}]')
    assert result.exit_code == 0 and (f"no row has had: {field}." in said(result)) == is_noted


def test_lines_of_text(run):
    run("train", TEXTS, "--label", "y")
    assert "counts as a row" in said(run("predict", "message\ngood\nbad\n"))
    assert "counts as a row" not in said(run("predict", "text\ngood\nbad\n"))
    lines = "good fine\nbad awful\n"
    with pytest.raises(InvalidInput, match="--delimiter tab"):
        run("predict", lines)
    result = run("predict", lines, "--delimiter", "tab", "--no-header")
    assert result.stdout.split() == ["prediction", "pos", "neg"] and not said(result)


def test_options_name_inner_fields_with_dots(run):
    rows = '{"who":{"id":7,"home":{"town":"Ely"}},"tags":["a"],"meta":{"y":"a"}}\n'
    result = run("train", rows * 5, "--label", "meta.y", "--ignore", "who.id", "--json")
    columns = {"who.id": "ignored", "who": "nested", "tags": "nested", "meta.y": "label"}
    assert json.loads(result.stdout)["columns"] == columns


@pytest.mark.parametrize(
    ("name", "label", "field"), [("# of rooms", "-1", "# of rooms"), ("# rooms", "y", "rooms")]
)
def test_a_name_that_starts_with_a_hash_is_one_field_in_any_column(run, name, label, field):
    result = run("train", f"{name},y\n" + "1,flat\n9,house\n" * 9, "--label", label, "--json")
    assert json.loads(result.stdout)["columns"] == {field: "number", "y": "label"}
    assert run("predict", f"id,{name}\n1,9\n2,1\n").stdout.split() == ["prediction", "house", "flat"]
