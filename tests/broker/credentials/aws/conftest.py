import pytest

from tests.support.minio import running_minio
from tests.support.moto import running_moto
from tests.support.permissions import start_afresh


@pytest.fixture(scope="module")
def module_moto(fb):
    with running_moto(fb) as moto:
        yield moto


@pytest.fixture
def moto(fb, module_moto):
    module_moto.reset()
    start_afresh(fb)
    return module_moto


@pytest.fixture(scope="package")
def shared_minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio"), "*.amazonaws.com", "*.s3.amazonaws.com") as minio:
        yield minio
