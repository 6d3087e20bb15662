import json
import math
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from mixwell_cli.watch.monitor import LONGEST_SECONDS, Monitor
from mixwell_cli.watch.terminal import sparkline
from tests.operations.browser import CHROMIUM, Browser
from tests.processes import MIXWELL, eventually

SCRIPT = "<script>alert(1)</script>"
IMAGE = '"><img src=x onerror=alert(2)>'


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_the_page_updates_itself_and_keeps_text_as_text(up, tmp_path):
    with Browser(tmp_path) as browser:
        browser.call("Page.navigate", url=up.url.replace("://", f"://anyone:{up.token}@"))
        eventually(lambda: "updated" in browser.text())
        assert all(worker.id in browser.text() for worker in up.mw.status().workers)
        browser.evaluate("window.neverReloaded = true")

        model = up.mw.classifier(IMAGE)
        model.train(["red", "green"] * 500, [SCRIPT, "<script>"] * 500)
        model.mix()
        ranks = up.mw.pagerank(np.random.default_rng(0).random((30, 30)) ** 9, solver="power")
        shown = (
            IMAGE,
            SCRIPT,
            "1,000 examples",
            f"{model.info().accuracy:.1%}",
            f"iteration {ranks.iterations},",
        )
        eventually(lambda: all(text in browser.text() for text in shown))

        assert browser.evaluate("window.neverReloaded")
        assert browser.evaluate("document.querySelectorAll('body script, img').length") == 0
        assert browser.evaluate("document.querySelector('.jobs polyline').getBBox().height") > 20
        assert browser.evaluate("getComputedStyle(document.querySelector('.figures')).display") == "grid"
        assert not browser.seen("Page.javascriptDialogOpening") and not browser.seen(
            "Runtime.exceptionThrown"
        )
        assert not browser.seen("Log.entryAdded")  # where a refusal by the page's own policy would be
        asked = {
            request["request"]["url"].replace(f"anyone:{up.token}@", "")
            for request in browser.seen("Network.requestWillBeSent")
        }
        assert asked - {"data:,"} == {up.url, up.url + "style.css", up.url + "refresh.js"}

        browser.call(
            "Network.emulateNetworkConditions",
            offline=True,
            latency=0,
            downloadThroughput=0,
            uploadThroughput=0,
        )
        eventually(lambda: "These figures are old" in browser.text())
    up.mw.drop(IMAGE)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_status_watch_runs_until_interrupted(up, name, options):
    model = up.mw.regressor(f"[bold]{name}")
    model.train(np.arange(50.0)[:, None], np.arange(50.0))
    command = [*MIXWELL, "status", "--watch", "--at", up.address, "--token", up.token, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        try:
            lines = [next(line for line in watch.stdout if f"[bold]{name}" in line) for _ in range(2)]
        finally:
            watch.send_signal(signal.SIGINT)
        rest = watch.stdout.read()
    assert watch.returncode == 0
    if options:
        assert len(json.loads(lines[1])["workers"]) == 2
    else:
        assert "50 examples" in lines[1] and "running mean error" in rest


@pytest.fixture
def status(up, name):
    model = up.mw.classifier(name)
    model.train(["a", "b"], ["a", "b"])
    model.mix()
    return replace(up.mw.status(), models=[model.info()])


def test_rates_follow_the_counts_and_never_fall_below_zero(status):
    monitor = Monitor()

    def series(second, examples):
        model = replace(status.models[0], examples=examples, version=examples // 100)
        return monitor.add(replace(status, models=[model]), second).models[0].series

    for second in range(31):
        examples, _, mixes = series(second, 200 * min(second, 20))
    assert np.isnan(examples.values[:30]).all()
    assert examples.values[30:] == [200] * 20 + [0] * 10 and mixes.values[30:] == [2] * 20 + [0] * 10
    assert series(31, 4300)[0].now == "100"  # over three seconds
    assert series(32, 0)[0].values[-1] == 0  # cleared
    assert series(32 + 2 * LONGEST_SECONDS, 0)[0].values == [0] * 60


def test_trouble_is_named(status):
    first, second = status.workers
    model = status.models[0]
    behind = [
        replace(r, version=model.version - 1, ready=False) for r in model.replicas if r.worker == first.id
    ]
    troubled = replace(
        status, leader=None, absent_workers=["worker-gone"], models=[replace(model, replicas=behind)]
    )
    picture = Monitor().add(troubled, 0)
    assert [(m.state, m.lag) for m in picture.members if m.role == "worker"] == [
        ("catching up", 1),
        ("not answering", None),
        ("absent", None),
    ]
    assert all(word in " ".join(picture.problems) for word in ("worker-gone", second.id, "No coordinator"))
    assert not Monitor().add(status, 0).problems


def test_a_sparkline_keeps_its_peaks_and_gaps():
    assert sparkline([math.nan, math.nan, 0, 0, 0, 1], 3) == " ▁█"
