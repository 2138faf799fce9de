import asyncio

from broker import provisioning
from broker.audit import writer_for
from broker.home import Home
from broker.services import Loaded
from vault import audit_query
from vault.audit import AuditStore


def test_a_vault_in_memory_leaves_only_its_log_and_the_copy_is_the_export(tmp_path):
    home, copy = Home(f"{tmp_path}/home"), tmp_path / "copy.jsonl"
    vault, key = provisioning.vault_in_memory(home)

    async def scene():
        await asyncio.to_thread(vault.unlock, key)
        audit = writer_for(Loaded.read(home, vault).audit_store, 1000)
        audit.also_write_to(copy)
        audit.note("outcome", {"status": 200}, about=await audit.write("request", {"decision": "allow"}))
        await audit.write("request", {"decision": "deny"})
        await audit.flushed()
        assert audit_query.export(audit.store.database, 1, 9, 9) == (copy.read_bytes(), 4)
        assert audit.counts == {("request", "allow"): 1, ("request", "deny"): 1, ("outcome", None): 1}
        audit.close()

    asyncio.run(scene())
    assert copy.stat().st_mode & 0o777 == 0o600
    assert [file.name for file in (tmp_path / "home").iterdir() if file.is_file()] == ["audit.db"]


def test_records_of_consecutive_turns_share_a_commit_and_a_steady_stream_cannot_put_it_off(tmp_path):
    store, commits = AuditStore(tmp_path / "audit.db", bytes(32), new=True), []
    append = store.append_soon
    store.append_soon = lambda entries: commits.append(len(entries)) or append(entries)

    async def scene():
        audit, written = writer_for(store, 1000), []
        for _ in range(50):
            written.append(audit.write("request", {}))
            await asyncio.sleep(0)
        assert await asyncio.gather(*written) == list(range(1, 51))
        audit.close()

    asyncio.run(scene())
    assert 1 < commits[0] <= 10
