"""A worker's figures for Prometheus."""

from collections.abc import Iterator

from mixwell_cluster.meters import Metric, Sample
from mixwell_server.worker import Worker

TRAINED = Metric("mixwell_trained_examples_total", "counter", "Examples that this worker has learnt itself.")
PREDICTED = Metric("mixwell_predicted_examples_total", "counter", "Examples that this worker has answered.")
UNMIXED = Metric("mixwell_unmixed_examples", "gauge", "Examples learnt here that no mix covers yet.")
LAG = Metric("mixwell_lag_versions", "gauge", "Committed mixes that this replica has yet to apply.")
READY = Metric("mixwell_replica_ready", "gauge", "1 if the replica answers, 0 while it catches up.")
MIXING = Metric("mixwell_mix_cpu_seconds_total", "counter", "Processor time that this worker spent on mixes.")
MODEL_BYTES = Metric("mixwell_model_memory_bytes", "gauge", "The memory of this replica.")
JOURNAL_BYTES = Metric("mixwell_journal_bytes", "gauge", "The size of this replica's journal.")
MATRIX_BYTES = Metric(
    "mixwell_matrix_memory_bytes", "gauge", "Matrix blocks in memory, mapped files left out."
)
BUDGET_BYTES = Metric("mixwell_matrix_budget_bytes", "gauge", "This worker's --memory.")


def worker_samples(worker: Worker) -> Iterator[Sample]:
    records = worker.registry.view.models
    for model, holding in worker.holdings.by_name.items():
        replica, report = holding.replica, holding.replica.report()
        committed = records[model].commit.version if model in records else 0
        yield TRAINED(report.trained, model=model)
        yield PREDICTED(replica.predicted, model=model)
        yield UNMIXED(report.unmixed, model=model)
        yield LAG(max(committed - report.version, 0), model=model)
        yield READY(report.ready, model=model)
        yield MIXING(holding.pace.spent_seconds, model=model)
        yield MODEL_BYTES(report.memory_bytes, model=model)
        yield JOURNAL_BYTES(replica.journal.nbytes, model=model)
    memory = worker.blocks.worker.memory
    yield MATRIX_BYTES(memory.used)
    yield BUDGET_BYTES(memory.budget)
