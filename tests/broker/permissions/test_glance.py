import pytest

from broker.permissions.disk import Disk
from broker.permissions.glance import at_a_glance
from broker.policy.actions import Action
from broker.policy.context import Context, Policy
from broker.policy.engine import decide
from broker.policy.settings import DEFAULT_TEXT, parse

POLICY = Policy.of(parse(DEFAULT_TEXT))


@pytest.fixture
def context(tmp_path):
    work = tmp_path / "project"
    work.mkdir()
    (work / ".env").touch()
    (work / "link").symlink_to(".env")
    return Context(str(work), (str(work),), str(tmp_path), Disk(), (str(tmp_path / "fb"),))


@pytest.mark.parametrize("text", ["git status && ls -la 2>/dev/null", "cat link", "make > log"])
def test_a_glance_decides_as_a_full_look_does(context, text):
    assert at_a_glance(Action.shell(text), POLICY, context) == decide(Action.shell(text), POLICY, context)


@pytest.mark.parametrize("text", ["cat .e*", "grep -r x .", "cat ../file", "cat /srv/file", "ls; " * 100])
def test_what_could_hold_up_the_loop_is_left_undecided(context, text):
    assert at_a_glance(Action.shell(text), POLICY, context) is None
