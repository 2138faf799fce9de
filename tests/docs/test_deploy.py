"""The blocks of deploy/README.md, typed as they stand, with stand-ins for the service managers."""

import re
import shutil

import pytest

from tests.deploy.files import DEPLOY, unit
from tests.docs.pages import BLOCK, block_under, stand_in, type_script
from tests.support.fb import FB, MARKER
from tests.support.programs import ROOT, need
from tests.support.system import follow_system_steps
from tests.support.users import needs_root

PAGE = "deploy/README.md"
NOT_RUN = ["systemctl", "launchctl", "docker", "kubectl"]
SECTIONS = ["A Linux desktop", "A Mac", "A system service", "Compose", "Kubernetes"]


def test_the_page_has_no_other_block_and_says_what_is_not_run():
    text = (ROOT / PAGE).read_text()
    assert [block for _, block in BLOCK.findall(text)] == [block_under(PAGE, one) for one in SECTIONS]
    assert re.findall(r"`(\w+)`", re.search(r"stand-ins for (.*?)\*\*untested", text, re.S)[1]) == NOT_RUN


@pytest.fixture
def follow(new_fb):
    """In a copy of deploy/. A stand-in prints its arguments."""
    shutil.copytree(DEPLOY, new_fb.work / "deploy", ignore=shutil.ignore_patterns("secrets"))
    for name in NOT_RUN:
        stand_in(new_fb, name, f'echo {name} "$@"')

    def follow(*headings, then="", dialogue=()):
        script = "".join(f"cd {new_fb.work}\n{block_under(PAGE, heading)}" for heading in headings)
        return type_script((), script + then, new_fb.env, *dialogue)

    return follow


def test_the_user_unit_goes_where_systemd_looks(new_fb, follow):
    name = re.search(r"systemctl --user enable --now (\S+)", follow("A Linux desktop"))[1]
    installed = new_fb.user_home / f".config/systemd/user/{name}.service"
    assert unit("user")["ExecStart"][0] in installed.read_text()


def test_launchctl_is_given_the_plist(new_fb, follow):
    stand_in(new_fb, "launchctl", 'cat "$3"')
    assert "<string>fb.broker</string>" in follow("A Mac")


@needs_root
def test_a_user_logs_in_to_the_system_service(tmp_path):
    """On the tests' own installation. test_install.py runs the line that makes one."""
    assert "GITHUB_TOKEN=ghp_" in follow_system_steps(tmp_path, install=False)


def test_the_containers_key_opens_a_vault_and_their_secrets_are_at_hand(new_fb, follow):
    docker = f"""
        case $1-$2 in
        compose-up) {need("docker-compose")} config --quiet; {FB} --key-file secrets/key init ;;
        compose-exec) shift 6; {FB} --key-file secrets/key "$@" ;;
        build-*) test -f "$3" ;;
        esac
    """
    kubectl = f"""
        case $3 in
        create) ln -s "${{7#--from-file=}}" mounted ;;
        apply) test -f "$5/broker.yaml" ;;
        exec) shift 9; {FB} --key-file mounted/key "$@" ;;
        esac
    """
    stand_in(new_fb, "docker", docker)
    stand_in(new_fb, "kubectl", kubectl)
    shown = follow("Compose", "Kubernetes", then="fb-admin device list", dialogue=("(hidden): ", MARKER))
    assert re.search(r"laptop .* GITHUB_TOKEN", shown.partition("fb1-")[2])
    assert {file.name for file in (new_fb.work / "mounted").iterdir()} == {"key", "database-password"}
