import os
from contextlib import closing

import pytest
import trustme

from tests.support.postgres import Postgres
from vault.errors import BadInput, Unreachable
from vault.postgres import database
from vault.postgres.address import describe, parse, with_tls_defaults


@pytest.mark.parametrize(
    ("url", "mode"),
    [
        ("postgresql://db.test/fb", "verify-full"),
        ("postgresql://localhost,db.test/fb", "verify-full"),
        ("postgresql://localhost/fb?hostaddr=192.0.2.1", "verify-full"),
        ("postgresql://localhost.test/fb", "verify-full"),
        ("postgresql://db.test/fb?sslmode=disable", "disable"),
        ("postgres://[::1]:5432/fb", None),
        ("postgresql:///fb?host=/run/postgresql", None),
    ],
)
def test_another_machine_must_prove_its_name(url, mode):
    assert with_tls_defaults(parse(url)).get("sslmode") == mode


@pytest.mark.parametrize(
    "url",
    [
        "mysql://fb:hunter2@db.test/fb",
        "postgresql://fb:hunter2@db.test",
        "postgresql://fb:x@hunter2@db.test/fb",
        "postgresql://fb:12/hunter2@db.test/fb",
        "postgresql://fb:hunter2%zz@db.test/fb",
        "postgresql://fb:hunter2\udcff@db.test/fb",
        "postgresql://fb:hunter2/fb",
        "postgresql://db.test/fb?hunter2",
        "postgresql://db.test/fb?service=hunter2",
    ],
)
def test_a_bad_url_is_not_quoted(url):
    with pytest.raises(BadInput) as refused:
        parse(url)
    assert "hunter2" not in str(refused.value)


def test_files_are_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    address = parse("postgresql://fb:hunter2@db.test:6/fb?passfile=pass&sslrootcert=system")
    assert (address["passfile"], address["sslrootcert"]) == (f"{tmp_path}/pass", "system")
    assert describe(address) == "the database fb at db.test:6"


def test_a_server_that_cannot_prove_its_name_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("vault.postgres.address._is_this_machine", lambda _host: False)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = Postgres("ssl=on", "ssl_cert_file=../tls.pem", "ssl_key_file=../tls.pem")
    (pem := server.folder / "tls.pem").touch(0o600)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    os.chown(pem, server.folder.stat().st_uid, -1)

    def reach(url):
        with closing(database.Postgres(parse(url), tmp_path)) as opened, opened.transaction() as connection:
            return connection.exec_driver_sql(
                "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
            ).scalar()

    with server:
        url, trusting = server.new_database(), f"?sslrootcert={tmp_path}/ca.pem"
        assert reach(url + trusting)
        for unproven in (url, url.replace("127.0.0.1", "localhost") + trusting):
            with pytest.raises(Unreachable, match="sslrootcert"):
                reach(unproven)
