import pytest

from tests.core.batch import running
from tests.devices import card


@pytest.fixture(scope="module", params=["cpu", *["cuda", "mixed"] * bool(card())])
def every_device(request):
    """Where `run_job` runs. In a mixed cluster, every other worker has no card."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "DEVICES", request.param)
        yield request.param
