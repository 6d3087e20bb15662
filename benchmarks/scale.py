"""What each role spends as workers are added: `python -m benchmarks.scale [WORKERS…]`. It needs Linux.

Every role is a process behind a real ZooKeeper. Processor time is each process's own clock, and bytes are the
gRPC messages that the daemons count themselves. Neither counts time spent waiting for a core.
"""

import gzip
import json
import sys
import time
from collections import Counter

import numpy as np

from benchmarks.clusters import cluster_of
from benchmarks.harness import data_file, print_heading, print_row
from benchmarks.matrix_inputs import rmat
from mixwell_core.online.warm_up import warm_up
from tests.operations.scraping import Scrape, url_of

REPEATS = 3
PASSES = 16  # over the examples, in each measurement
ITERATIONS = 20
GRAPH_SCALE = 18
UNMIXED = {"mix_examples": 2**62, "mix_seconds": 86400}  # so that training and mixing are measured apart


def processor_seconds(daemon):
    return time.clock_gettime((~daemon.popen.pid << 3) | 2)  # what clock_getcpuclockid gives


class Ledger:
    def __init__(self, cluster):
        self._cluster = cluster

    def _seconds(self):
        cluster = self._cluster
        roles = {"worker": cluster.workers, "proxy": cluster.proxies, "leader": cluster.coordinators}
        return Counter({f"{role} s": sum(map(processor_seconds, daemons)) for role, daemons in roles.items()})

    def _traffic(self):
        """A call's bytes count both for who answers and for who asks."""
        counts = Counter()
        for daemon in self._cluster.daemons:
            for name, labels, value, *_ in Scrape(url_of(daemon)).samples:
                if name == "mixwell_call_bytes_total":
                    service = labels["method"].partition("/")[0]
                    if daemon.role == "server":
                        caller = {"Online": "proxy", "Transfer": "worker"}.get(service, "leader")
                        counts["worker B"] += value
                        counts[f"{caller} B"] += value
                    else:
                        counts["proxy B" if daemon.role == "proxy" else "leader B"] += value
                elif name == "mixwell_call_seconds_count" and labels["method"] == "Online/Train":
                    counts["batches"] += value * (daemon.role == "proxy")
        return counts

    def cost(self, work):
        """Seconds and bytes by role, with all workers' added up."""
        traffic, seconds = self._traffic(), self._seconds()
        work()
        return self._seconds() - seconds + (self._traffic() - traffic)


def median(costs):
    return {key: float(np.median([cost[key] for cost in costs])) for key in sum(costs, Counter())}


def per(cost, count):
    return Counter({key: value / count for key, value in cost.items()})


def online(mw, ledger, X, y):
    """The same stream at every size, long enough to include the journal's syncs.

    The model knows all the features already. A fifth of the labels are drawn anew each time, so that it
    never stops learning.
    """
    model, random = mw.classifier("scale", **UNMIXED), np.random.default_rng(0)
    model.train(X, y)
    model.mix()
    stream = X * PASSES if isinstance(X, list) else np.tile(X, (PASSES, 1))
    batches, rounds = [], []
    for _ in range(1 + REPEATS):
        labels = np.tile(y, PASSES)
        labels = np.where(random.random(len(labels)) < 0.2, random.permutation(labels), labels)
        cost = ledger.cost(lambda labels=labels: model.train(stream, labels))
        batches.append(per(cost + Counter(examples=len(labels)), cost["batches"]))
        rounds.append(ledger.cost(model.mix))
    assert model.info().examples == len(y) * (1 + PASSES * (1 + REPEATS))
    mw.drop("scale")
    return median(batches[1:]), median(rounds[1:])


def pagerank(mw, ledger, graph):
    """The difference between a long run and a short one leaves out the preparation."""
    links = mw.put(graph)

    def cost(iterations):
        return ledger.cost(lambda: mw.pagerank(links, iterations=iterations))

    cost(2)
    iteration = median([per(cost(2 + ITERATIONS) - cost(2), ITERATIONS) for _ in range(REPEATS)])
    links.delete()
    return iteration


def print_costs(title, costs, *, shared):
    """If the work is `shared` by all workers, the column shows one worker's part."""
    print(f"\n{title}\n\n| Workers | Worker ms | MB | Proxy ms | MB | Leader ms | MB |\n|{'---:|' * 7}")
    for workers, cost in costs.items():
        cells = []
        for role in "worker", "proxy", "leader":
            parts = workers if shared and role == "worker" else 1
            cells += [
                f"{cost.get(f'{role} s', 0) * 1e3 / parts:.2f}",
                f"{cost.get(f'{role} B', 0) / 1e6 / parts:.2f}",
            ]
        print(f"| {workers} | {' | '.join(cells)} |")


def main(sizes):
    with gzip.open(data_file("text/20news-train.jsonl.gz"), "rt") as file:
        posts = [json.loads(line) for line in file]
    text = (
        [post["text"] for post in posts],
        np.unique([post["label"] for post in posts], return_inverse=True)[1],
    )
    numbers = np.random.default_rng(0).standard_normal((1 << 17, 32), np.float32)
    graph = rmat(GRAPH_SCALE)
    texts, rows, rounds, iterations = {}, {}, {}, {}
    warm_up()
    with cluster_of(sizes[0], "--threads", "1") as cluster:
        mw, ledger = cluster.connect(), Ledger(cluster)
        for workers in sizes:
            cluster.workers += [cluster.add("server") for _ in range(workers - len(cluster.workers))]
            for worker in cluster.workers:
                worker.ready()
            texts[workers], rounds[workers] = online(mw, ledger, *text)
            rows[workers], _ = online(mw, ledger, numbers, (numbers[:, 0] > 0).astype(int))
            iterations[workers] = pagerank(mw, ledger, graph)

    print_heading("grpcio")
    for name, costs in ("text", texts), ("dense row", rows):
        each = [cost["worker s"] / cost["examples"] * 1e6 for cost in costs.values()]
        listed = ", ".join(f"{cost:.3g}" for cost in each)
        print_row(
            f"A worker's µs for a {name}", listed, "its least", max(each) / min(each), 1.2, at_most=True
        )
    print_costs(f"A batch of {texts[sizes[0]]['examples']:,.0f} texts", texts, shared=False)
    print_costs(f"A batch of {rows[sizes[0]]['examples']:,.0f} rows of 32 numbers", rows, shared=False)
    print_costs("A mix round of the text model", rounds, shared=True)
    print_costs(
        f"A PageRank iteration, {graph.shape[0]:,} nodes and {graph.nnz:,} links", iterations, shared=True
    )


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [1, 2, 4, 8, 16])
