"""A library that another thread is still importing is waited for."""

import importlib
import sys
import threading

import numpy as np
import pytest

import mixwell
from tests.processes import eventually


def test_pagerank_while_networkx_is_half_imported(tmp_path, monkeypatch):
    (tmp_path / "networkx.py").write_text("import time\ntime.sleep(1)\nclass Graph: ...\n")
    ring = np.roll(np.eye(3), 1, axis=1)
    with mixwell.connect() as mw:
        mw.pagerank(ring)  # so that the next one starts at once
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, "networkx", raising=False)
        importing = threading.Thread(target=importlib.import_module, args=["networkx"])
        importing.start()
        try:
            eventually(lambda: "networkx" in sys.modules)
            assert mw.pagerank(ring).scores == pytest.approx([1 / 3] * 3)
        finally:
            importing.join()
            del sys.modules["networkx"]
