"""Break a job off at a checkpoint, and finish it on other workers."""

import copy

import pytest

from mixwell_core.batch.executor import ThreadExecutor
from mixwell_core.batch.run import Run
from tests.core.batch.running import run_job


class Interrupted(Exception):
    pass


class CountingRun(Run):
    """Takes its checkpoint at the given offer, whatever the time, and fails there."""

    def __init__(self, workers, resume=None, fail_at=None):
        super().__init__(ThreadExecutor(workers), resume=resume)
        self.offers, self.fail_at, self.saved = 0, fail_at, None

    def checkpoint(self, state):
        self.offers += 1
        if self.offers == self.fail_at:
            self.saved = copy.deepcopy(state())
            raise Interrupted


def interrupted_and_whole(name, matrices, arrays=None, *, part=0.7, **settings):
    """The results of a job that was resumed after that part of its iterations, and of an undisturbed one."""
    undisturbed = CountingRun(3)
    whole = run_job(name, matrices, arrays, run=undisturbed, **settings)
    first = CountingRun(3, fail_at=int(part * undisturbed.offers))
    with pytest.raises(Interrupted):
        run_job(name, matrices, arrays, run=first, **settings)
    second = CountingRun(2, resume=first.saved)
    resumed = run_job(name, matrices, arrays, run=second, **settings)
    assert second.offers < undisturbed.offers, "the job started over"
    return resumed, whole
