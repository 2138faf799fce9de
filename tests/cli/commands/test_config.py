import pytest

from tests.support.servers import authority_pem


def test_a_proxys_password_goes_in_by_stdin_and_never_comes_out(fb):
    fb.admin("config", "set", "upstream-proxy", "-", stdin="\ufeffhttp://me:hunter2@proxy.test:3128\r\n")
    assert fb.json("config", "get", "upstream-proxy") == {"upstream-proxy": "http://***@proxy.test:3128"}
    fb.admin("config", "unset", "upstream-proxy")
    assert fb.json("config", "get")["upstream-proxy"] == ""


def test_upstream_ca_keeps_the_certificates_and_not_the_file(fb):
    file = fb.work / "ca.pem"
    file.write_text(f"\ufeffsubject=café\n{authority_pem()}".replace("\n", "\r\n"), encoding="utf-8")
    fb.admin("config", "set", "upstream-ca", file)
    file.unlink()
    assert fb.run("config", "get", "upstream-ca").stdout == authority_pem()


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("get nope", "no setting 'nope'"),
        ("set audit-records 5", "at least 1000"),
        ("set upstream-ca missing.pem", "missing.pem: No such file"),
        ("set upstream-ca /dev/null", "PEM certificates"),
    ],
)
def test_bad_input_gets_one_line(fb, words, reason):
    [line] = fb.admin("config", *words.split(), status=125).stderr.splitlines()
    assert reason in line
