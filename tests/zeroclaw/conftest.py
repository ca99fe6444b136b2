import pytest

from handrail import ZeroClaw
from tests.zeroclaw.daemon import Fake, listening
from tests.zeroclaw.rig import ZeroClawRig


@pytest.fixture
def rig(model, tmp_path):
    return ZeroClawRig(model, tmp_path)


@pytest.fixture
def fake():
    fake = Fake()
    with listening(fake.serve) as fake.path:
        yield fake


@pytest.fixture
async def agent(fake):
    """An agent on the fake daemon."""
    async with ZeroClaw("test", endpoint=fake.path) as agent:
        yield agent
