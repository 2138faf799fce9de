from types import SimpleNamespace

import pytest

from broker.binding import Binding, Consent, Secret
from broker.catalog import Catalog
from broker.config import Config
from broker.importing.references import for_thread


@pytest.fixture
def resolved(tmp_path):
    project, catalog = str(tmp_path), Catalog({})
    bindings = {
        "OWN": Binding(project=project, source=".env"),
        "URL": Binding(project="/other", source=".env"),
        "here.URL": Binding(project=project, source=".env", variable="URL"),
        "LIVE": Binding(project=project, source=".env.production"),
        "GLOBAL": Binding(),
        "APPROVED": Binding(consents=(Consent(project, "APPROVED"), Consent("/other", "X"))),
    }
    for name, binding in bindings.items():
        catalog.put(name, Secret(name, "token", 1, 0, binding, b"stored"))
    services = SimpleNamespace(catalog=catalog, config=Config({}), user_home="/home/me")

    def resolve(text=None):
        if text is not None:
            (tmp_path / ".env").write_text(text)
        return for_thread(services, project)

    return resolve


def test_a_thread_gets_what_was_imported_from_its_file_or_approved(resolved):
    found = resolved("PORT=1\nOWN=fb://OWN\nURL=fb://URL\nAPPROVED=fb://APPROVED\n")
    assert found == ({"PORT": "1"}, {"OWN": "OWN", "URL": "here.URL", "APPROVED": "APPROVED"}, [])


@pytest.mark.parametrize(
    "line",
    ["GLOBAL=fb://GLOBAL", "LIVE=fb://LIVE", "X=fb://OWN", "X=fb://APPROVED", "X=fb://ABSENT",
     "X_TOKEN=hunter2", "LD_PRELOAD=x.so",
     "https_proxy=http://localhost:1", "SSL_CERT_FILE=x", "FB_THREAD_DOOR=x", "hunter2"],
)  # fmt: skip
def test_anything_else_is_left_out_with_a_notice(resolved, line):
    settings, references, [notice] = resolved(line)
    assert (settings, references, "hunter2" in notice) == ({}, {}, False)


def test_an_imported_value_that_is_still_in_the_file_counts_as_a_reference(resolved):
    settings, references, [notice] = resolved("OWN=plain")
    assert (settings, references, "--replace" in notice) == ({}, {"OWN": "OWN"}, True)


def test_a_link_is_not_followed(resolved, tmp_path):
    assert resolved() == ({}, {}, [])
    (tmp_path / "elsewhere").write_text("PORT=1")
    (tmp_path / ".env").symlink_to("elsewhere")
    settings, _, [notice] = resolved()
    assert (settings, "link" in notice) == ({}, True)
