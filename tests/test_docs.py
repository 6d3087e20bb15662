"""The manual's examples run, page by page, and its links lead somewhere.

A block fenced as `python` runs. One fenced as `py` needs something that the page does not set up.
A block fenced as `sh` runs if it is all embedded `mixwell` commands; in any other, those commands must parse.
"""

import gzip
import json
import re
import shlex
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

from mixwell_cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = {str(page.relative_to(ROOT)): page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
NEEDS_A_CLUSTER = {"up", "server", "proxy", "mix", "demo", "--at", "--watch"}

POSTS = [(f"match report {n} with a late goal", "sport") for n in range(15)]
POSTS += [(f"budget vote {n} in parliament", "politics") for n in range(15)]
POSTS_JSONL = "".join(json.dumps({"text": text, "topic": topic}) + "\n" for text, topic in POSTS)
LINKS = "alice bob\nbob carol\ncarol alice\nalice carol\n"
# What an example may take as the reader's own.
FILES = {
    "posts.jsonl": POSTS_JSONL,
    "later.jsonl": POSTS_JSONL,
    "new.csv": "id,text\n1,a late goal\n2,the budget vote\n",
    "rents.csv": "area,town,price\n54.5,Ely,900\n71,York,1150\n38,Ely,640\n",
    "links.txt.gz": LINKS,
    "newer.txt.gz": LINKS + "bob alice\n",
}


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_shell(block):
    lines = [
        words
        for line in block.replace("\\\n", "").splitlines()
        if (words := shlex.split(line, comments=True))
    ]
    can_run = all(words[0] == "mixwell" and NEEDS_A_CLUSTER.isdisjoint(words) for words in lines)
    for words in lines:
        words = words[words.index("|") + 1 :] if "|" in words else words
        if can_run:
            result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
            assert result.exit_code == 0, result.output
        elif words[0] == "mixwell":
            typer.main.get_command(app).commands[words[1]].make_context(words[1], words[2:])


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if examples(page)])
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file, text in FILES.items():
        Path(file).write_bytes(gzip.compress(text.encode()) if file.endswith(".gz") else text.encode())
    variables = {"__name__": "__main__"}
    for language, example in examples(PAGES[name]):
        if language == "sh":
            run_shell(example)
        else:
            exec(compile(example, name, "exec"), variables)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", PAGES[name].read_text()):
        target = PAGES[name].parent / file if file else PAGES[name]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
