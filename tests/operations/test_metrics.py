import json
import re
from pathlib import Path

import numpy as np
import psutil
import pytest

import mixwell
from mixwell_cluster.meters import BOUNDS, Tally
from tests.operations.scraping import Scrape, get, url_of
from tests.processes import Cluster, eventually

X = np.random.default_rng(0).standard_normal((3000, 8))
Y = X[:, 0] > 0


def test_a_duration_on_a_bound_counts_below_it():
    tally = Tally()
    for seconds in 0, 0.001, 0.0011, 1e6:
        tally.add(seconds)
    counts = dict(zip(BOUNDS, tally.durations.counts, strict=True))
    assert {bound for bound, count in counts.items() if count} == {0.0001, 0.001, 0.0025, float("inf")}


def test_every_role_reports_its_own_work(zookeeper, tmp_path):
    name = 'a "quoted"\\name %s'
    with Cluster(zookeeper, tmp_path, workers=1) as cluster:
        mw = cluster.connect()
        model = mw.classifier(name, mix_seconds=3600)
        for row in range(7):
            model.learn_one(X[row], int(Y[row]))
        model.predict(X[:100])
        with pytest.raises(mixwell.InvalidInput):
            model.learn_one(np.ones(3), 1)
        worker, proxy, leader = map(url_of, cluster.daemons)

        for url, role in (worker, "worker"), (proxy, "proxy"):
            train = {"role": role, "method": "Online/Train"}
            eventually(
                lambda url=url, train=train: Scrape(url).total("mixwell_call_seconds_count", **train) == 8
            )
            scrape = Scrape(url)
            assert scrape.total("mixwell_call_failures_total", **train, code="INVALID_ARGUMENT") == 1
            assert 0 < scrape.total("mixwell_call_seconds_sum", **train) < 10
            received = scrape.total("mixwell_call_bytes_total", method="Online/Predict", direction="received")
            assert X[:100].nbytes / 2 <= received < 2 * X[:100].nbytes
        assert Scrape(worker).values("mixwell_unmixed_examples", model=name) == [7]

        model.mix()
        mw.generate(10, 10)
        with pytest.raises(mixwell.NotFound):
            mw.job("no such job")
        of_worker, of_proxy, of_leader = map(Scrape, (worker, proxy, leader))
        assert of_worker.values("mixwell_trained_examples_total", model=name) == [7]
        assert of_worker.values("mixwell_predicted_examples_total", model=name) == [100]
        assert of_worker.values("mixwell_unmixed_examples") == of_worker.values("mixwell_lag_versions") == [0]
        assert of_worker.values("mixwell_model_memory_bytes") == [model.info().memory_bytes]
        assert of_proxy.total("mixwell_members", state="ready") == 3
        assert (
            of_leader.values("mixwell_leader") == of_leader.values("mixwell_model_version", model=name) == [1]
        )
        assert of_leader.values("mixwell_jobs", state="done") == [1]
        assert of_leader.values("mixwell_call_failures_total", method="Batch/Wait", code="NOT_FOUND") == [1]
        assert of_leader.total("mixwell_mix_seconds_count", model=name) >= 1
        # What the leader says it has sent is what the worker says it has received, but for the envelope.
        staged = of_worker.total("mixwell_call_bytes_total", method="Replicas/Stage", direction="received")
        assert 0 < staged - of_leader.total("mixwell_mix_bytes_total", direction="sent") < 400
        assert all(
            scrape.total("process_resident_memory_bytes") > 1e7 for scrape in (of_worker, of_proxy, of_leader)
        )

        assert "quoted" in eventually(lambda: re.search(".*quoted.*", get(proxy)[1]))[0]
        assert not any(
            "llvmlite" in part.path for part in psutil.Process(cluster.proxies[0].popen.pid).memory_maps()
        )
        mw.drop(name)
        assert not [s for url in (worker, leader) for s in Scrape(url).samples if "model" in s.labels]


def test_roles_in_one_process_keep_their_samples_apart(up, name):
    model = up.mw.classifier(name)
    model.train(X, Y)
    model.mix()
    scrape = Scrape(up.url, up.token)
    trained = scrape.values("mixwell_trained_examples_total", model=name)
    assert len(trained) == 2 and sum(trained) == len(X)
    keys = [(sample.name, *sorted(sample.labels.items())) for sample in scrape.samples]
    assert len(keys) == len(set(keys))


def test_the_docs_list_every_metric():
    root = Path(__file__).parents[2]
    sources = [path for folder in ("cluster", "server", "mix") for path in (root / folder).rglob("*.py")]
    declared = {
        name for path in sources for name in re.findall(r'Metric\(\s*"(mixwell_\w+)"', path.read_text())
    }
    assert declared == set(
        re.findall(r"^\| `(mixwell_\w+)`", (root / "docs/operations.md").read_text(), re.M)
    )


def test_json_logs_carry_the_ids(up, name):
    model = up.mw.classifier(f"{name} 100%")
    model.train(X, Y)
    model.mix()
    job = up.mw.generate(5, 5, wait=False)
    job.result()
    text = up.log.read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    own = [line for line in lines if line.get("model") == f"{name} 100%"]
    last = [line for line in own if line["round"] == own[0]["round"]]
    assert {line["logger"].partition(".")[0] for line in last} == {"mixwell_mix", "mixwell_server"}
    assert all(line["message"].startswith(f"model '{name} 100%', round {line['round']}: ") for line in own)
    assert [line["level"] for line in lines if line.get("job") == job.id] == ["info", "info"]
    assert up.token not in text
