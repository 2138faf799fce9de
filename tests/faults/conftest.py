import pytest

from tests.support.fb import Fb
from tests.support.servers import authority_pem


@pytest.fixture(scope="session")
def fb(tmp_path_factory):
    """One broker takes every fault here but the kills, and has to go on serving."""
    with Fb(tmp_path_factory.mktemp("faults")) as fb:
        fb.init().configure("upstream-ca", authority_pem())
        yield fb
