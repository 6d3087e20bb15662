"""The programs in examples/, run as users run them."""

import http.client
import json
import signal
import subprocess
import sys
from pathlib import Path

from tests.samples import TOPICS, reviews

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(example, *arguments):
    command = [sys.executable, EXAMPLES / example, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def test_spam_filter():
    command = [sys.executable, EXAMPLES / "spam_filter.py", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stdout.readline().rpartition(":")[2])

            def post(path, message):
                connection = http.client.HTTPConnection("127.0.0.1", port)
                connection.request("POST", path, message)
                with connection.getresponse() as reply:
                    return json.load(reply)

            assert post("/check", "Hello") == {"ham": 0.5, "spam": 0.5}
            for _ in range(5):
                post("/spam", "Claim your free prize now")
                post("/ham", "Lunch at noon?")
            assert post("/check", "A free prize for you")["spam"] > 0.5 > post("/check", "Lunch soon")["spam"]
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def test_topics(tmp_path):
    lines = output_of("topics.py")
    assert all(sum(word in line for line in lines[:3]) == 1 for word in ("bread", "train", "goal"))
    assert lines[3] == "Near-duplicate pairs: 1" and lines[4].startswith("Documents 4 and 6")

    (posts := tmp_path / "posts.jsonl").write_text(
        "\n".join(json.dumps({"text": t}) for t in reviews(300)[0])
    )
    topics = "\n".join(output_of("topics.py", posts, "3")[:3])
    assert all(any(word in topics for word in words.split()[:3]) for words in TOPICS.values())


def test_link_ranking(tmp_path):
    assert "home  (4 in-links)" in output_of("link_ranking.py")[1]
    (links := tmp_path / "links.txt").write_text("# a star\n1 9\n2 9\n3 9\n")
    assert "As seen from 9" in output_of("link_ranking.py", links)
