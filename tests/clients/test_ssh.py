"""Real ssh, ssh-keygen and git, against a real sshd."""

import os
import subprocess

import pytest

from tests.support.fb import eventually
from tests.support.programs import need
from tests.support.sshd import USER, keep_ssh_from_real_home, new_key, public_half, sshd
from tests.support.terminal import converse
from tests.support.threads import inside, live_thread

COMMIT = "git -c user.name=T -c user.email=t@example.invalid commit -q --allow-empty -S -m Signed"


@pytest.fixture(scope="module")
def host(fb):
    with sshd(fb.folder / "sshd") as server:
        (fb.user_home / ".ssh").mkdir()
        (fb.user_home / ".ssh/known_hosts").write_text(server.known_host)
        subprocess.run([need("ssh-keygen"), "-Hf", fb.user_home / ".ssh/known_hosts"], capture_output=True)
        fb.env |= keep_ssh_from_real_home(fb)
        yield server


@pytest.fixture(scope="module")
def key(fb, host):
    host.admit(key := new_key(fb.folder / "key"))
    store(fb, "KEY", key, "--host", host.host, "--sign-commits")
    return key


def store(fb, name, key, *options, **more):
    return fb.admin("secret", "set", name, "--kind", "ssh-key", *options, stdin=key.read_bytes(), **more)


def ssh(server, command="echo in", *options):
    return (
        f"ssh -o StrictHostKeyChecking=no {' '.join(options)} -p {server.port} {USER}@127.0.0.1 '{command}'"
    )


def shell(lease, script):
    return subprocess.run(script, shell=True, env=lease.env, capture_output=True, text=True)


def signer_of(repository, key):
    (allowed := repository / "allowed").write_text(f"signer {public_half(key)}\n")
    shown = ["-c", f"gpg.ssh.allowedSignersFile={allowed}", "log", "-1", "--format=%G? %GS", "main"]
    return subprocess.check_output([need("git"), "-C", repository, *shown], text=True).strip()


@pytest.fixture
def remote(tmp_path):
    subprocess.run([need("git"), "init", "-q", "--bare", tmp_path / "remote.git"], check=True)
    return tmp_path / "remote.git"


@pytest.mark.parametrize("in_thread", [False, True])
def test_a_signed_commit_is_pushed(fb, host, key, remote, in_thread):
    script = f"cd $(mktemp -d -p .); git init -qb main; {COMMIT}; git push {host.url(remote)} main"
    if in_thread:
        inside(fb, script, "-s", "KEY", "--no-interactive", env={"PATH": "/usr/bin:/bin"})
    else:
        fb.run("secret", "run", "-s", "KEY", "sh", "-ec", script)
    assert signer_of(remote, key) == "G signer"
    uses = [(one["host"], one["status"]) for one in fb.audit() if one.get("method") == "SSH"]
    assert uses[-2:] == [("git signature", "signed"), (f"{USER}@{host.host}", "signed")]


@pytest.mark.parametrize(
    ("kind", "options", "certified"),
    [("rsa", ("-m", "PEM"), False), ("ecdsa", ("-b", "521"), False), ("ecdsa", (), True)],
)
def test_other_types_of_key_on_both_sides(fb, host, tmp_path, kind, options, certified):
    with sshd(tmp_path / "sshd", kind, certified) as server:
        server.admit(key := new_key(tmp_path / "key", kind, *options))
        (tmp_path / "known").write_text(server.known_host)
        store(fb, "OTHER", key, "--host", server.host, "--known-hosts", tmp_path / "known")
        assert shell(fb.lease("OTHER"), ssh(server)).stdout == "in\n"


def test_several_keys_share_a_socket_and_each_has_only_its_own_hosts(fb, host, key, tmp_path):
    with sshd(tmp_path / "sshd") as other:
        other.admit(key)  # It would let the first key in.
        assert "Permission denied" in shell(fb.lease("KEY"), ssh(other)).stderr
        other.admit(second := new_key(tmp_path / "second"))
        (tmp_path / "known").write_text(other.known_host)
        store(fb, "SECOND", second, "--host", other.host, "--known-hosts", tmp_path / "known")
        both = fb.lease("KEY", "SECOND")
        assert shell(both, f"{ssh(host)} && {ssh(other)}").stdout == "in\nin\n"
        assert shell(both, "ssh-add -L").stdout == f"{public_half(key)} KEY\n{public_half(second)} SECOND\n"


def test_a_key_signs_only_what_its_binding_says(fb, host, key, tmp_path):
    store(fb, "COMMITS", key, "--sign-commits")
    store(fb, "LOGINS", key, "--host", host.host)
    commits, logins = fb.lease("COMMITS"), fb.lease("LOGINS")
    (tmp_path / "only.pub").write_text(public_half(key))
    sign = f"echo text | ssh-keygen -Y sign -f {tmp_path}/only.pub -n "
    assert "BEGIN SSH SIGNATURE" in shell(commits, sign + "git").stdout
    assert "refused" in shell(commits, sign + "file").stderr
    assert "Permission denied" in shell(commits, ssh(host)).stderr
    assert "refused" in shell(logins, sign + "git").stderr
    eventually(lambda: "--sign-commits" in fb.audit()[-1].get("reason", ""))
    assert shell(fb.lease("COMMITS", "LOGINS"), f"{ssh(host)} && {sign} git").returncode == 0


def test_the_socket_takes_no_orders_and_cannot_be_forwarded(fb, host, key, tmp_path):
    lease = fb.lease("KEY")
    for order in (f"ssh-add {new_key(tmp_path / 'new')}", "ssh-add -D", f"ssh-add -T {key}.pub"):
        assert shell(lease, order).returncode == 1
    assert shell(lease, ssh(host, "ssh-add -L", "-A")).stdout == "The agent has no identities.\n"
    assert shell(lease, "ssh-add -L").stdout == f"{public_half(key)} KEY\n"


def test_the_socket_outlives_a_restart_and_goes_with_its_lease(fb, host, key):
    lease = fb.lease("KEY")
    with live_thread(fb, "-s", "KEY", "--no-interactive", env={"PATH": "/usr/bin:/bin"}) as thread:
        fb.stop()
        fb.run("broker", "start")
        assert shell(lease, ssh(host)).stdout == "in\n"
        plain = f"-o BatchMode=yes -o Port={host.port} {USER}@127.0.0.1"
        assert thread.run(f"ssh {plain} echo in").strip() == "in"
        assert thread.run(f"scp -O {plain}:{key}.pub /tmp/got; cat /tmp/got").strip() == public_half(key)
        assert thread.run("ssh-add -L").strip() == f"{public_half(key)} KEY"
        assert thread.run(f"fb secret run -s KEY {ssh(host, 'echo in', '-q')}").strip() == "in"
    lease.close()
    eventually(lambda: not os.path.exists(lease["SSH_AUTH_SOCK"]))
    eventually(lambda: not list(fb.home.glob("threads/*/kit/ssh/*")))


def test_a_new_key_a_limit_and_a_removal_reach_a_running_lease(fb, host, key, tmp_path):
    store(fb, "CHANGING", new_key(tmp_path / "unknown"), "--host", host.host, "--sign-commits")
    lease = fb.lease("CHANGING")
    assert "Permission denied" in shell(lease, ssh(host)).stderr
    store(fb, "CHANGING", key, "--rate-limit", "2/hour")
    assert shell(lease, f"cd {tmp_path}; git init -qb main; {COMMIT} && {ssh(host)}").stdout == "in\n"
    assert signer_of(tmp_path, key) == "G signer"
    assert "refused" in shell(lease, ssh(host)).stderr
    fb.api("/secrets/remove", {"name": "CHANGING"})
    assert "no identities" in shell(lease, "ssh-add -L").stdout


def test_an_encrypted_key_has_its_passphrase_asked(fb, host, tmp_path):
    key = new_key(tmp_path / "key", "ed25519", "-a", "1", passphrase="open sesame")
    assert "in a terminal" in store(fb, "LOCKED", key, "--sign-commits", status=125).stderr
    command = ("secret", "import", "--from-command", f"cat {key}", "--name", "LOCKED", "--host", host.host)
    dialogue = ("Passphrase of", "wrong", "Passphrase of", "open sesame")
    assert "sesame" not in converse(fb, "--key-file", fb.key_file, *command, dialogue=dialogue)
    host.admit(key)
    assert shell(fb.lease("LOCKED"), ssh(host)).stdout == "in\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "needs --host HOST to log in to, or --sign-commits"),
        (("--host", "unknown.test"), "has no key for unknown.test"),
        (("--host", "git@unknown.test"), "is neither"),
        (("--sign-commits", "--inject-into", "true"), "--inject-into does not apply"),
        (("--sign-commits", "--scope", "x"), "--scope does not apply"),
    ],
)
def test_bad_options_get_one_line(fb, key, options, cause):
    assert cause in store(fb, "BAD", key, *options, status=125).stderr


def test_discovery_binds_a_key_to_the_git_hosts_that_ssh_knows(own_fb):
    (folder := own_fb.user_home / ".ssh").mkdir()
    half = public_half(new_key(folder / "id_work"))
    new_key(folder / "id_signing")
    new_key(folder / "id_locked", "ed25519", "-a", "1", passphrase="open sesame")
    revoked = public_half(folder / "id_signing")
    lines = [f"github.com,production.test {half}", f"gitlab.com {revoked}", f"@revoked * {revoked}"]
    (folder / "known_hosts").write_text("\n".join(lines) + "\n")
    (own_fb.user_home / ".gitconfig").write_text("[user]\nsigningKey = ~/.ssh/id_signing.pub\n")
    shown = own_fb.admin("secret", "import", "--discover", "--yes").stdout
    stored = {one["name"]: (one["host_keys"], one["signs_commits"]) for one in own_fb.json("secret", "list")}
    pins = [f"github.com:22 {half}"]
    assert stored == {"SSH_ID_WORK": (pins, False), "SSH_ID_SIGNING": (pins, True)}
    assert "~/.ssh/id_locked: an SSH private key; run this in a terminal" in shown
