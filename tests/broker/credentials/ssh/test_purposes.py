import codecs

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from broker.binding import Binding
from broker.credentials import private_keys
from broker.credentials.ssh import keys
from broker.credentials.ssh.loan import SshLoan
from broker.credentials.ssh.purposes import purpose_of
from broker.credentials.ssh.wire import Session, strings
from broker.errors import BrokerError, Refusal

OURS, HOST, STRANGER = (ed25519.Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in range(3))
ID = b"s" * 32


def line(key):
    return keys.line_of(key.public_key())


def blob(key):
    return keys.blob_of(line(key))


BINDING = Binding(hosts=("a.test:22",), host_keys=(f"a.test:22 {line(HOST)}",), public_key=line(OURS))
SESSION = Session(blob(HOST), ID, keys.sign(HOST, ID, 0), False)


def login(session_id=ID, host=HOST, key=OURS):
    method = b"publickey-hostbound-v00@openssh.com" if host else b"publickey"
    start = strings(session_id) + b"\x32" + strings(b"git", b"ssh-connection", method) + b"\x01"
    return start + strings(b"ssh-ed25519", blob(key), *([blob(host)] if host else []))


@pytest.mark.parametrize("data", [login(), login(host=None)])
def test_a_login_to_the_pinned_host(data):
    [origin], user = purpose_of(data, [SESSION], BINDING)
    assert (str(origin), user) == ("a.test:22", "git")


@pytest.mark.parametrize(
    ("data", "sessions", "cause"),
    [
        (login(), [], "did not say which host"),
        (login(), [SESSION._replace(is_forwarded=True)], "forwarded"),
        (login(), [SESSION, SESSION], "forwarded"),
        (login(), [Session(blob(STRANGER), ID, keys.sign(STRANGER, ID, 0), False)], "not one that is pinned"),
        (login(), [SESSION._replace(signature=keys.sign(STRANGER, ID, 0))], "did not sign"),
        (login(b"t" * 32), [SESSION], "not for the session"),
        (login(host=STRANGER), [SESSION], "not for the session"),
        (login(key=STRANGER), [SESSION], "not for the session"),
        (login() + b"x", [SESSION], "after its end"),
        (b"SSHSIG" + strings(b"git", b"", b"sha512", b"h"), [SESSION], "on this machine"),
    ],
)
def test_what_is_not_signed(data, sessions, cause):
    with pytest.raises(Refusal, match=cause):
        purpose_of(data, sessions, BINDING)


def test_every_truncation_is_refused():
    for size in range(len(login())):
        with pytest.raises(Refusal):
            purpose_of(login()[:size], [SESSION], BINDING)


@pytest.mark.parametrize(
    "save",
    [bytes, lambda text: codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n"), bytes.strip, b"\n\n%b \n".__mod__],
)
def test_a_key_file_as_editors_save_it(save):
    value = SshLoan.from_input(save(private_keys.unencrypted(OURS)))
    assert SshLoan.completed(Binding(), value).public_key == line(OURS)


def test_keys_that_are_refused():
    whole = private_keys.unencrypted(ec.generate_private_key(ec.SECP256R1()))
    weak = private_keys.unencrypted(rsa.generate_private_key(65537, 1024))
    for typed, cause in ((line(OURS).encode(), "not its .pub"), (whole[:200], "damaged"), (weak, "2,048")):
        with pytest.raises(BrokerError, match=cause):
            SshLoan.from_input(typed)
