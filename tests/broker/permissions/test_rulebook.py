import sqlite3
from contextlib import closing

import pytest

from tests.support.permissions import add_rule, shell_call

RULES = "space = 'document' AND name = 'rules'"
FIRST_VERSION = f"SELECT sealed FROM records WHERE {RULES} AND version = 1"


@pytest.mark.parametrize(
    "tampering",
    [
        f"DELETE FROM records WHERE {RULES}",
        f"DELETE FROM records WHERE {RULES} AND version = 2",
        f"UPDATE records SET sealed = ({FIRST_VERSION}) WHERE {RULES}",
    ],
)
def test_tampering_with_stored_rules_does_not_widen(own_fb, tampering):
    add_rule(own_fb, "allow", "shell", "*")
    add_rule(own_fb, "deny", "shell", "ls *")
    own_fb.stop()
    with closing(sqlite3.connect(own_fb.home / "vault.db")) as database, database:
        assert database.execute(tampering).rowcount
    refused = own_fb.run("hook", "claude", stdin=shell_call(own_fb, "ls"), status=2)
    assert "rules" in refused.stderr
