"""`device=` and `--device`."""

import numpy as np
import pytest
from typer.testing import CliRunner

import mixwell
from mixwell_cli.main import app

A = np.random.default_rng(0).random((60, 60))
JOBS = {
    "multiply": lambda mw, **how: mw.multiply(A, A, **how).get(),
    "similarity": lambda mw, **how: mw.similarity(A, top_k=3, **how).get().toarray(),
    "nmf": lambda mw, **how: mw.nmf(A, 2, starts=1, **how).error,
    "svm": lambda mw, **how: mw.svm(A, A[:, 0] > 0.5, **how).objective,
    "pagerank": lambda mw, **how: mw.pagerank(A, **how).scores,
}


@pytest.mark.parametrize("job", JOBS)
def test_the_cpu_is_the_only_device(job):
    with mixwell.connect() as mw:
        np.testing.assert_allclose(JOBS[job](mw, device="cpu"), JOBS[job](mw))
        with pytest.raises(mixwell.InvalidInput, match="no GPU kernels"):
            JOBS[job](mw, device="cuda")
        with pytest.raises(mixwell.InvalidInput, match="device"):
            JOBS[job](mw, device="tpu")


@pytest.mark.parametrize("command", ["multiply a b", "similarity a", "nmf a --rank 2", "svm a", "pagerank a"])
def test_a_command_refuses_cuda_before_it_reads_a_file(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, [*command.split(), "--device", "cuda"])
    assert isinstance(result.exception, mixwell.InvalidInput) and "no GPU kernels" in str(result.exception)
