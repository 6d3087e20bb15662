"""Samples in Prometheus's text format."""

import itertools
from collections.abc import Iterator, Sequence

import prometheus_client
from prometheus_client.utils import floatToGoString

from mixwell_cluster.meters import BOUNDS, Durations, Metric, Sampler
from mixwell_cluster.web import Page


class Exposition:
    def __init__(self, samplers: Sequence[Sampler]) -> None:
        """`samplers` may grow later."""
        self._samplers = samplers
        self._process = prometheus_client.ProcessCollector(registry=None)

    def page(self) -> Page:
        return Page("text/plain; version=0.0.4", prometheus_client.generate_latest(self).decode())

    def collect(self) -> Iterator[prometheus_client.Metric]:
        families: dict[Metric, prometheus_client.Metric] = {}
        for metric, labels, value in (sample for take in list(self._samplers) for sample in take()):
            if metric not in families:
                name = metric.name.removesuffix("_total")
                families[metric] = prometheus_client.Metric(name, metric.help, metric.kind)
            add = families[metric].add_sample
            if isinstance(value, Durations):
                for bound, count in zip(BOUNDS, itertools.accumulate(value.counts), strict=True):
                    add(f"{metric.name}_bucket", labels | {"le": floatToGoString(bound)}, count)
                add(f"{metric.name}_count", labels, sum(value.counts))
                add(f"{metric.name}_sum", labels, value.seconds)
            else:
                add(metric.name, labels, value)
        yield from families.values()
        yield from self._process.collect()
