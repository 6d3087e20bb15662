import contextlib
import os
import signal
import uuid

import hypothesis
import pytest

import mixwell
from mixwell_cli.nodes import Node, NodeSettings
from mixwell_core.online.warm_up import warm_up
from tests.dask_cluster import dask_client
from tests.processes import Cluster, ZooKeeper

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")
_ON_DASK = {"test_jobs", "test_matrices", "test_matrix_files", "test_iterative"}
_KEPT = {name: os.environ[name] for name in ("MIXWELL_ZOOKEEPER",) if name in os.environ}


# A shell starts background commands with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _way_to_run(item):
    return item.callspec.params.get("mw") if hasattr(item, "callspec") else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # Dask runs only the batch jobs; the online models beside them are the embedded ones.
    items[:] = [item for item in items if _way_to_run(item) != "dask" or item.path.stem in _ON_DASK]
    for item in items:  # tests that share a cluster stay in one process
        group = _way_to_run(item) or f"{item.path.parent.name}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
    # Those that mostly wait go first, so that the rest can use the cores meanwhile.
    items.sort(key=lambda item: item.path.stem not in ("test_failures", "test_batch_faults"))


@pytest.fixture(scope="session", autouse=True)
def _no_inherited_options():
    """The commands under test would take these variables as their options."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("MIXWELL_") and name != "MIXWELL_SHARED"]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def zookeeper(tmp_path_factory):
    """The address of a ZooKeeper that the tests share."""
    warm_up()  # once here, instead of in every daemon at the same time
    if "MIXWELL_ZOOKEEPER" in _KEPT:
        yield _KEPT["MIXWELL_ZOOKEEPER"]
        return
    server = ZooKeeper(tmp_path_factory.mktemp("zookeeper"))
    try:
        yield server.ready().address
    finally:
        server.kill()


@pytest.fixture(scope="session", params=["embedded", "lone", "local", "cluster", "dask"])
def mw(request, tmp_path_factory):
    """A connection to each way of running Mixwell. Tests share it, so they take their names from `name`."""
    folder = tmp_path_factory.mktemp(request.param)
    with contextlib.ExitStack() as stack:
        if request.param == "embedded":
            yield stack.enter_context(mixwell.connect())
        elif request.param == "dask":
            yield stack.enter_context(mixwell.connect(dask=stack.enter_context(dask_client(folder))))
        elif request.param == "cluster":
            yield stack.enter_context(Cluster(request.getfixturevalue("zookeeper"), folder)).connect()
        else:
            node = stack.enter_context(Node(NodeSettings(data_dir=folder)))
            node.add_lone_server() if request.param == "lone" else node.add_cluster(3)
            yield stack.enter_context(mixwell.connect(node.address))


@pytest.fixture
def name():
    return f"test-{uuid.uuid4().hex[:12]}"
