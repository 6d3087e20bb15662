"""Finds the public data sets, which a clone does not contain."""

import os
from pathlib import Path

import pytest


def shared(relative):
    """The path of a file under MIXWELL_SHARED; skips the test where that is not set."""
    if "MIXWELL_SHARED" not in os.environ:
        pytest.skip("MIXWELL_SHARED does not name a folder of data sets")
    return Path(os.environ["MIXWELL_SHARED"]) / relative
