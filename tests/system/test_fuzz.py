"""A short seeded fuzzing run, in a process that compiles its kernels with bounds checks."""

import json
import os
import subprocess
import sys
from pathlib import Path


def test_mutated_requests_files_and_journals_give_only_errors(tmp_path):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.system.fuzz", "0", "700"]
    run = subprocess.run(
        command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    outcomes = json.loads(run.stdout)
    assert all(
        outcomes[f"{target} {fate}"] > 50
        for target in ("request", "model_file")
        for fate in ("accepted", "refused")
    )
