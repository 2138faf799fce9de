import base64

import pexpect

from tests.support.fb import FB


def offer(client, kind, material):
    return client.post("/sessions", json={"kind": kind, "material": base64.b64encode(material).decode()})


def typing(fb, arguments, *answers):
    terminal = pexpect.spawn(FB, list(map(str, arguments)), env=fb.env)
    for answer in answers:
        terminal.expect(": $")
        terminal.sendline(answer)
    return terminal.read().decode()


def test_records_name_the_admin_and_each_changes_only_their_own_passphrase(own_fb):
    fb, bobs = own_fb, own_fb.folder / "bob.key"
    fb.admin("key", "slots", "add", "key-file", bobs, "--name", "bob")
    add_alice = ["--key-file", bobs, "key", "slots", "add", "passphrase", "--name", "alice"]
    assert "Added" in typing(fb, add_alice, *["alice's first"] * 2)
    assert "alice has a passphrase" in typing(fb, add_alice, *["bob's choice"] * 2)
    assert "is set" in typing(fb, ["--key-file", bobs, "key", "passwd"], *["bob's own one"] * 2)
    assert "is set" in typing(fb, ["key", "passwd"], "alice's first", *["alice's second"] * 2)

    changes = [(one["admin"], one["name"]) for one in fb.audit() if one.get("action") == "key slot add"]
    assert changes == [("admin", "bob"), *[("bob", "alice")] * 2, ("bob", "bob"), ("alice", "alice")]
    client = fb.admin_client(proven=False)
    tried = (b"alice's first", b"alice's second", b"bob's own one")
    assert [offer(client, "passphrase", one).is_success for one in tried] == [False, True, True]
    client.close()


def test_guessing_is_cut_short_and_locks_out_no_key_file(own_fb):
    client = own_fb.admin_client(proven=False)
    for kind in ("passphrase", "key-file"):
        errors = [offer(client, kind, bytes(32)).json()["error"] for _ in range(12)]
        assert ["too many" in error for error in errors] == [False] * 10 + [True] * 2
    client.close()
    assert sum(one.get("action") == "prove" for one in own_fb.audit()) == 20
