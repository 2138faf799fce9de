import pytest

from tests.support.fb import Fb


@pytest.fixture
def other_machine(tmp_path_factory):
    with Fb(tmp_path_factory.mktemp("other")) as fb:
        yield fb
