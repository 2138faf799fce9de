import pytest

from broker.credentials.postgres.urls import Url
from broker.errors import BrokerError
from broker.importing.classifying import classify
from broker.providers import Providers


@pytest.mark.parametrize(
    ("given", "way", "for_child"),
    [
        ("postgres://u:p@ss@db.test/shop", "https://db.test:5432", "postgres://u:X@A/shop?sslmode=disable"),
        ("postgresql+asyncpg://u%40x:p@[::1]:1", "http://[::1]:1", "postgresql+asyncpg://u%40x:X@A/"),
        (
            "postgresql://u:p@localhost/a%20b?schema=s&sslmode=require&channel_binding=require",
            "https://localhost:5432",
            "postgresql://u:X@A/a%20b?schema=s&sslmode=disable",
        ),
    ],
)
def test_the_way_to_the_server_and_the_childs_url(given, way, for_child):
    url = Url.parse(given.encode())
    assert (url.origin.url, url.for_child("X", "A")) == (way, for_child)


@pytest.mark.parametrize(
    "given",
    [
        "postgres://u:hunter2@db.test/x?sslmode=disable", "postgres://u:hunter2@a.test,b.test/x",
        "postgres://u:hunter2@a.test/x?host=b.test", "postgres://u:hun/ter2@a.test/x", "postgres://u@a.test/x",
        "postgres://u:hunter2@a.test/x?sslcert=c", "postgres://u:hunter2%00@a.test/x",
        "postgres://u:hunter2@a.test:99999/x", "postgres://u:hunter2@a.test/x?sslmode=hunter2",
        "postgres://u:hunter2@a.test?application_name=me@b.test",
    ],
)  # fmt: skip
def test_a_url_that_cannot_be_brokered_is_refused_unquoted_and_still_imports(given):
    with pytest.raises(BrokerError) as refusal:
        Url.parse(given.encode())
    assert "ter2" not in str(refusal.value)
    candidate = classify("DATABASE_URL", given, Providers(), {}, {})
    assert (candidate.kind, candidate.note) == ("token", str(refusal.value))


@pytest.mark.parametrize(
    ("password", "scrubbed"),
    [("postgres", False), ("password", False), ("123456", False), ("shop_2", False), ("s3cr3t-Pw", True)],
)
def test_a_password_that_looks_like_data_is_left_in_it(password, scrubbed):
    assert Url.parse(f"postgres://app:{password}@localhost/shop_2".encode()).can_be_scrubbed == scrubbed
