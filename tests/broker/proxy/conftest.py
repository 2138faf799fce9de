from contextlib import ExitStack

import pytest


@pytest.fixture(params=[0, 24], ids=["alone", "in a crowd"])
def crowd(request, lease):
    """Among many connections, the broker holds small writes back for a burst."""
    with ExitStack() as connections:
        for _ in range(request.param):
            connections.enter_context(lease.dial())
        yield
