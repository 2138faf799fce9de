import pytest

from vault import bulk
from vault.bulk import NewVersion
from vault.errors import BadInput, StorageFailed
from vault.secrets import Secrets


def test_many_versions_are_as_if_put_one_by_one(vault):
    secrets = Secrets(vault)
    secrets.put("OLD", "token", '{"a":1}', b"one")
    bulk.put_many(vault, {"OLD": NewVersion("token", "{}", b"two"), "NEW": NewVersion("token", "{}", b"x")})
    assert [(one.version, one.binding, one.value) for one in secrets.history("OLD")] == [
        (1, "{}", b"one"),
        (2, "{}", b"two"),
    ]
    bulk.read_back(vault, {"OLD": b"two", "NEW": b"x"})
    with pytest.raises(StorageFailed):
        bulk.read_back(vault, {"OLD": b"one"})


def test_one_bad_version_stores_none(vault):
    secrets = Secrets(vault)
    secrets.put("OLD", "token", '{"a":1}', b"one")
    before = secrets.current()
    good = NewVersion("token", "{}", b"two")
    with pytest.raises(BadInput):
        bulk.put_many(vault, {"OLD": good, "NEW": good, "BAD": good._replace(value=b"")})
    assert secrets.current() == before
