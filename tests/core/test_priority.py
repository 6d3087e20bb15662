"""In a process of its own, because the settings are the whole process's."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import os
from mixwell_core.priority import JOBS, MIXES, behind_calls, put_calls_first

def niceness():
    return os.getpriority(os.PRIO_PROCESS, 0)

job = behind_calls(JOBS)(niceness)
embedded = job()
put_calls_first()
print(embedded, job(), behind_calls(JOBS)(job)(), behind_calls(MIXES)(niceness)())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a priority for each thread")
def test_only_a_daemons_marked_work_steps_back():
    own = os.getpriority(os.PRIO_PROCESS, 0)
    lowered = min(own + 10, 19)
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert [*map(int, printed.split())] == [own, lowered, lowered, own]
