import threading
from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp

from mixwell_core.batch.blocks import Csr
from mixwell_core.batch.executor import ThreadExecutor
from mixwell_core.batch.memory import Memory
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Each, Run
from mixwell_core.errors import Cancelled


@step
def start_power_iteration(here, block, first_row):
    return here.keep({"block": block.to_scipy(), "first_row": first_row})


@step
def apply_gram(here, state, x):
    y = state["block"] @ x
    return state["block"].T @ y, float(y @ y)


@step
def nested_squares(here, count):
    return here.parallel(lambda i: sum(here.parallel(lambda j: i * j, range(count))), range(count))


@step
def fail_off_the_calling_thread(here):
    caller, helped = threading.current_thread(), threading.Event()

    def work(_):
        if threading.current_thread() is caller:
            return helped.wait(5)
        helped.set()
        raise ZeroDivisionError

    here.parallel(work, range(2))


@pytest.mark.parametrize("workers", [1, 3])
def test_rounds_of_broadcast_step_and_reduce(workers):
    a = sp.random_array((50, 20), density=0.2, format="csr", rng=0)
    run = Run(ThreadExecutor(workers))
    matrix = run.place(Csr.from_scipy(a))
    assert (matrix.shape, matrix.nnz, len(matrix.shards)) == (a.shape, a.nnz, workers)
    states = run.map(start_power_iteration, matrix.shards, Each(matrix.cuts))
    x = np.arange(20.0)
    product, norm = run.sum(apply_gram, states, x)
    np.testing.assert_allclose(product, a.T @ (a @ x))
    assert norm == pytest.approx(np.sum((a @ x) ** 2))
    assert run.bytes_moved == 0


def test_resharding_keeps_the_matrix_and_counts_what_moves():
    a = np.arange(40.0).reshape(10, 4)
    run = Run(ThreadExecutor(2))
    moved = run.reshard(run.place(a), [0, 7, 10], run.workers)
    np.testing.assert_array_equal(run.gather(moved), a)
    assert run.bytes_moved == a[5:7].nbytes


@pytest.mark.parametrize("fan_out", [1, 2, 3])
def test_no_worker_sends_more_copies_than_the_fan_out(fan_out):
    executor, senders = ThreadExecutor(9), Counter()
    for worker in executor.workers.values():
        worker.fetch_remote = lambda ref: (
            senders.update([ref.worker]) or executor.workers[ref.worker].read(ref)
        )
    run = Run(executor)
    (copies,) = run.spread([(run.place(np.ones((1, 3))).shards[0], run.workers)], fan_out)
    assert {worker: ref.worker for worker, ref in copies.items()} == {w: w for w in run.workers}
    assert (max(senders.values()), senders.total()) == (fan_out, 8)


def test_parallel_calls_nest_and_pass_on_errors():
    run = Run(ThreadExecutor(threads=3))
    assert run.call([(run.workers[0], nested_squares, [5])]) == [[0, 10, 20, 30, 40]]
    with pytest.raises(ZeroDivisionError):
        run.call([(run.workers[0], fail_off_the_calling_thread, [])])


def test_a_cancelled_job_starts_no_more_steps():
    run = Run(ThreadExecutor())
    run.control.cancelled.set()
    with pytest.raises(Cancelled):
        run.place(np.ones((2, 2)))


def test_arrays_beyond_the_budget_go_to_files_and_freed_ones_give_it_back(tmp_path):
    memory = Memory(1_500_000, tmp_path)
    first, second = memory.zeros(100_000, np.float64), memory.zeros((100, 1000), np.float64)
    assert memory.used == 800_000 and not second.any() and second.flags.writeable
    assert not np.shares_memory(second, memory.zeros(100_000, np.float64))
    del first
    assert memory.used == 0


def test_a_late_gauge_does_not_count_for_the_next_phase():
    run = Run(ThreadExecutor())
    later = run.phase("long", 0.9)

    def late_gauge():
        later.__enter__()
        return 1.0

    with run.phase("short", 0.1):
        run.control.gauges["worker"] = late_gauge
        assert run.fraction == pytest.approx(0.1)
