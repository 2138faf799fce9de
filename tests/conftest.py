import os
from unittest import mock

import pytest
from hypothesis import settings

from tests.support.fb import Fb
from tests.support.nursery import nursery
from tests.support.servers import Server, authority_pem

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.register_profile("deep", max_examples=20_000, deadline=None, database=None)
settings.load_profile("deep" if os.environ.get("FB_DEEP_TESTS") else "quick")


@pytest.fixture(scope="session", autouse=True)
def _forked_brokers():
    """For those that set a scene. A broker that a command starts is a new process, as for users."""
    with nursery() as start, mock.patch.object(Fb, "start_broker", staticmethod(start)):
        yield


@pytest.fixture
def new_fb(tmp_path):
    """An fb with no vault yet."""
    with Fb(tmp_path) as fb:
        yield fb


@pytest.fixture
def own_fb(new_fb):
    """A vault for one test alone, which may lock, stop or damage it."""
    new_fb.init().configure("upstream-ca", authority_pem())
    return new_fb


@pytest.fixture(scope="module")
def fb(tmp_path_factory):
    """A vault that a module's tests share. Its broker trusts the test servers."""
    with Fb(tmp_path_factory.mktemp("fb")) as fb:
        fb.init().configure("upstream-ca", authority_pem())
        yield fb


@pytest.fixture(scope="module")
def module_server():
    with Server() as server:
        yield server


@pytest.fixture
def server(module_server):
    module_server.reset()
    return module_server


@pytest.fixture(scope="module")
def lease(fb, module_server):
    """A lease on the token T, whose value is MARKER and whose host is `server`."""
    fb.set_secret("T", hosts=[module_server.host])
    return fb.lease("T")
