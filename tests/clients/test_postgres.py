"""Real psql and psycopg, against a real PostgreSQL."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg
import pytest

from broker.credentials.postgres.urls import with_password
from tests.support.fb import MARKER, eventually
from tests.support.postgres_upstream import Database
from tests.support.threads import live_thread


@pytest.fixture(scope="module")
def database():
    with Database("log_statement=ddl") as database:
        yield database


@pytest.fixture
def url(fb, database):
    fb.set_secret("DB", url := database.new_login(), "postgres", expires=0, rate="")
    return url


def connect(lease, variable="DB", **options):
    return psycopg.connect(lease[variable], autocommit=True, **options)


def one(connection, query, *parameters):
    return connection.execute(query, parameters or None).fetchone()[0]


def test_psql_needs_no_arguments_and_the_way_is_encrypted(fb, database):
    stored = fb.admin("secret", "set", "FIRST", "--kind", "postgres", stdin=database.new_login() + "\r\n")
    assert f"only to localhost:{database.port}" in stored.stdout
    query = "SELECT ssl, current_database() FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    assert fb.run("secret", "run", database.program("psql"), "-XAtc", query).stdout == "t|shop\n"
    record = eventually(lambda: [one for one in fb.audit() if one.get("status") == "logged in"])[-1]
    assert (record["secrets"], record["method"], record["path"]) == (["FIRST"], "POSTGRES", "/shop")


@pytest.mark.parametrize("options", [{}, {"sslmode": "require"}, {"max_protocol_version": "3.2"}])
def test_psycopg_copies_pipelines_and_gets_large_rows(fb, url, options):
    lease = fb.lease("DB")
    assert urlsplit(url).password not in str(lease.env)
    with connect(lease, **options) as connection:
        connection.execute("CREATE TEMP TABLE t (n int)")
        with connection.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write("".join(f"{n}\n" for n in range(50_000)))
        with connection.pipeline():
            assert one(connection, "SELECT count(*) FROM t WHERE n >= %s", 10_000) == 40_000
        assert one(connection, "SELECT repeat('xy', 2000000)") == "xy" * 2_000_000


@pytest.mark.parametrize(
    ("group", "query"), [("plain_scram", ""), ("tls_md5", "?sslmode=require"), ("any_cleartext", "?ssl=true")]
)
def test_other_logins(fb, database, group, query):
    fb.set_secret("OTHER", database.new_login(group, "pässword 1%", query=query), "postgres")
    with connect(fb.lease("OTHER"), "OTHER") as connection:
        assert one(connection, "SELECT 1") == 1


def test_the_password_is_not_sent_in_the_clear_nor_to_an_unverified_server(fb, database):
    fb.configure("connect-to", "db.test::127.0.0.1:,wrong.test::127.0.0.1:")
    fb.set_secret("RIGHT", database.new_login(host="db.test", query=""), "postgres")
    fb.set_secret("WRONG", database.new_login(host="wrong.test", query="?sslmode=require"), "postgres")
    fb.set_secret("CLEAR", database.new_login("any_cleartext", query=""), "postgres")
    lease = fb.lease("RIGHT", "WRONG", "CLEAR")
    assert "PGHOST" not in lease.env
    connect(lease, "RIGHT").close()
    for name, cause in (("WRONG", "certificate is not trusted"), ("CLEAR", "a login that fb does not make")):
        with pytest.raises(psycopg.OperationalError, match=cause):
            connect(lease, name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"password": "guess"}, "not the placeholder of a running command"),
        ({"dbname": "postgres"}, "for the database shop alone"),
        ({"replication": "database"}, "not lent for replication"),
    ],
)
def test_refusals_reach_the_client_in_words(fb, url, options, cause):
    with pytest.raises(psycopg.OperationalError, match=cause):
        connect(fb.lease("DB"), **options)


def test_the_client_cannot_choose_the_role(fb, url):
    with connect(fb.lease("DB"), user="postgres") as connection:
        assert one(connection, "SELECT session_user") == urlsplit(url).username


@pytest.mark.parametrize("options", [{}, {"sslmode": "require"}])
def test_a_query_is_cancelled(fb, database, url, options):
    def cancel():
        eventually(lambda: database.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        connection.cancel_safe()

    fb.set_secret("BESIDE", database.new_login(), "postgres")
    with connect(fb.lease("BESIDE", "DB"), **options) as connection:
        (canceller := threading.Thread(target=cancel)).start()
        with pytest.raises(psycopg.errors.QueryCanceled):
            connection.execute("SELECT pg_sleep(20)")
        canceller.join()
        assert one(connection, "SELECT 1") == 1


def test_a_password_in_the_data_comes_back_as_the_placeholder(fb, database, url):
    database.sql(
        f"CREATE TABLE leak AS SELECT '{MARKER}' AS p; GRANT ALL ON leak TO PUBLIC", url=database.admin_url
    )
    lease = fb.lease("DB")
    shown = lease["PGPASSWORD"][: len(MARKER)]
    with connect(lease) as connection:
        assert one(connection, "SELECT repeat(p, 30000) FROM leak") == shown * 30_000
        with pytest.raises(psycopg.DataError, match=shown):
            connection.execute("SELECT p::int FROM leak")
    eventually(lambda: any(record.get("scrubbed") == 30_001 for record in fb.audit()))


def test_a_new_password_keeps_sessions_and_another_role_ends_them(fb, database, url):
    lease = fb.lease("DB")
    with connect(lease) as earlier:
        database.sql(f"ALTER ROLE {urlsplit(url).username} PASSWORD 'second-password-2'")
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            connect(lease)
        fb.set_secret("DB", with_password(url.encode(), "second-password-2"))
        connect(lease).close()
        both = one(earlier, "SELECT %s", f"{MARKER} second-password-2")
        assert MARKER not in both
        assert "second" not in both
        fb.set_secret("DB", other := database.new_login())
        with pytest.raises(psycopg.OperationalError):
            earlier.execute("SELECT 1")
    with connect(lease) as connection:
        assert one(connection, "SELECT session_user") == urlsplit(other).username


def test_sessions_end_with_the_lease_and_at_the_expiry(fb, url):
    with connect(lease := fb.lease("DB")) as connection:
        lease.close()
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT pg_sleep(10)")
    lease = fb.lease("DB")
    fb.api("/secrets/bind", {"name": "DB", "binding": {"expires": int(time.time()) + 3, "rate": "1/hour"}})
    with connect(lease) as connection:
        with pytest.raises(psycopg.OperationalError, match="limited to 1/hour"):
            connect(lease)
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT pg_sleep(10)")
    with pytest.raises(psycopg.OperationalError, match="DB expired on"):
        connect(lease)


def test_an_imported_url_works_in_a_thread_across_a_restart_and_only_there(fb, database, url):
    (fb.work / ".env").write_text(original := f"DATABASE_URL={database.new_login()}\n")
    assert (
        f"localhost:{database.port}, as app" in fb.admin("secret", "import", ".env", "--replace", "-y").stdout
    )
    psql, outside = f"{database.program('psql')} -XAtc 'SELECT 6 * 7'", fb.lease("DB")
    bare = fb.run("secret", "run", "--env-file", ".env", "sh", "-c", f'{psql} "$DATABASE_URL"')
    assert bare.stdout == "42\n"
    with live_thread(fb, "--no-interactive") as thread:
        fb.stop()
        fb.run("broker", "start")
        assert thread.run(f'{psql} "$DATABASE_URL"').strip() == "42"
        assert "not the placeholder" in thread.run(f"PGPASSWORD={outside['PGPASSWORD']} {psql}", status=2)
        with pytest.raises(psycopg.OperationalError, match="not the placeholder"):
            connect(outside, password=thread.run("echo $PGPASSWORD").strip())
        connect(outside).close()
    fb.admin("secret", "import", ".env", "--undo", "-y")
    assert (fb.work / ".env").read_text() == original


def test_rotating_everything(own_fb, database):
    fb = own_fb
    fb.set_secret("BROKEN", database.new_login().replace("Marker", "Wrong"), "postgres")
    fb.set_secret("DB", url := database.new_login(), "postgres")
    fb.set_secret("GITHUB_TOKEN")
    lease = fb.lease("DB")
    assert "add --yes" in fb.admin("secret", "rotate", "--all", status=125).stderr
    assert database.accepts(url)
    done = fb.admin("secret", "rotate", "--all", "--yes", status=125)
    assert "not rotated: BROKEN\n" in done.stderr
    assert "GITHUB_TOKEN: get a new one from api.github.com, run `fb secret set GITHUB_TOKEN`" in done.stdout
    assert not database.accepts(url)
    connect(lease).close()
    assert "SESSION_USER PASSWORD 'SCRAM-SHA-256$" in (database.folder / "log").read_text()


def test_a_rotation_that_was_cut_off_is_resumed(fb, database):
    # The password changes, and then the server takes no login with the new one.
    fb.set_secret("CUT", url := database.new_login(), "postgres")
    role, group = urlsplit(url).username, "tls_scram"
    with psycopg.connect(database.admin_url) as admin, ThreadPoolExecutor() as pool:
        admin.execute("LOCK pg_authid IN SHARE MODE")
        rotation = pool.submit(fb.admin, "secret", "rotate", "CUT", status=125)
        eventually(lambda: database.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"), 30)
        admin.execute(f"REVOKE {group} FROM {role}")
        admin.commit()
        assert "run this again" in rotation.result().stderr
    database.sql(f"GRANT {group} TO {role}")
    assert not database.accepts(url)
    assert "stored as version 2" in fb.admin("secret", "rotate", "CUT").stdout
    connect(fb.lease("CUT"), "CUT").close()
