import itertools
import shutil
from pathlib import Path

import pytest

from broker import provisioning
from broker.home import Home
from tests.support.kills import killed_at
from tests.support.postgres import sqlite_only
from vault import backup
from vault.backup import Backup
from vault.secrets import Secrets


@pytest.mark.parametrize("calls", ["rename renameat renameat2", "fsync"])
@sqlite_only
def test_a_restore_killed_at_any_step_leaves_the_old_vault_or_the_new(tmp_path, key, reopen, calls):
    original, home = Home(f"{tmp_path}/original"), Home(f"{tmp_path}/home")
    provisioning.create_vault(original, [key])
    vault = reopen(path=Path(original.vault))
    saved = Backup(backup.export(vault))
    Secrets(vault).put("ONLY_IN_THE_OLD", "token", "{}", b"value")
    old = Path(original.vault).read_bytes()
    outcomes = set()
    for nth in itertools.count(1):
        shutil.copytree(original.root, home.root)
        if not killed_at(calls, nth, lambda: provisioning.restore_vault(home, saved, key, [])):
            break
        outcomes.add(tuple(Secrets(reopen(path=Path(home.vault))).current()))
        assert old in [file.read_bytes() for file in Path(home.root).rglob("vault.db")]
        shutil.rmtree(home.root)
    assert outcomes == {("ONLY_IN_THE_OLD",), ()}
