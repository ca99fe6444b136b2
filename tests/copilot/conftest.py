import pytest


@pytest.fixture
def anyio_backend():
    """These tests are about the two runtimes; the loop under them is tested on trio elsewhere."""
    return "asyncio"
