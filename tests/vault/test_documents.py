import pytest

from vault.documents import Documents
from vault.errors import Damaged


@pytest.fixture
def documents(vault):
    documents = Documents(vault)
    for text in (b"loose", b"strict"):
        documents.put("rules", text, keep_history=True)
        documents.put("config", text)
    return documents


def test_history_is_kept_only_when_asked(documents):
    assert [one.value for one in documents.history("rules")] == [b"loose", b"strict"]
    assert [one.value for one in documents.history("config")] == [b"strict"]
    assert documents.read("never written", default=b"default") == b"default"


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM records WHERE name = 'rules' AND version = 2",
        "DELETE FROM records WHERE name = 'rules'",
        "DELETE FROM records WHERE name = 'index'",
        "DELETE FROM records",
        "UPDATE records SET sealed = (SELECT sealed FROM records WHERE name = 'config') WHERE name = 'rules'",
        "DELETE FROM records WHERE name = 'rules' AND version = 2;"
        "UPDATE records SET version = 2 WHERE name = 'rules' AND version = 1",
    ],
)
def test_tampering_brings_back_neither_older_rules_nor_the_default(documents, sql, statement):
    for part in statement.split(";"):
        sql(part)
    with pytest.raises(Damaged, match="fb restore"):
        documents.read("rules", default=b"default")


def test_an_update_writes_only_what_changed(documents, vault):
    before = vault.counters()
    assert documents.update("config", bytes, b"") == b"strict"
    assert documents.update("new", bytes, b"default") == b"default"
    assert vault.counters() == before
    assert documents.update("new", bytes.upper, b"default") == documents.read("new") == b"DEFAULT"
    assert documents.versions() == {"rules": 2, "config": 2, "new": 1}
    assert [now == then for now, then in zip(vault.counters(), before, strict=True)] == [True, False]
