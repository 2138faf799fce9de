import subprocess
import sys

import pytest

ADMIN = 'fb --key-file "$KEY"'


def shell(fb, text):
    env = fb.env | {"KEY": str(fb.key_file)}
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "errors": "replace"}
    return subprocess.run(["bash", "-c", text], env=env, cwd=fb.work, timeout=60, **options)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{ADMIN} secret set X <&-", "empty"),
        (f"{ADMIN} secret rm T <&-", "--yes"),
        ("fb secret list >/dev/full", "No space left"),
        (r"fb secret history $'\xff'", "UTF-8"),
        (r"fb audit list --search $'\xe9'", "UTF-8"),
        (rf"echo abcdefgh | {ADMIN} secret set X --used-by $'\xe9'", "UTF-8"),
        (rf"{ADMIN} key slots add key-file $'\xe9'", "UTF-8"),
        (r"FB_HOME=$PWD/other fb --key-file $'\xe9' init", "UTF-8"),
        ("mkdir a; cd a; rmdir ../a; fb secret run -s T true", "current folder was deleted"),
        ("mkdir b; cd b; rmdir ../b; fb policy check -- ls", "current folder was deleted"),
        (f"mkdir c; cd c; rmdir ../c; {ADMIN} backup saved", "current folder was deleted"),
    ],
)
def test_bad_surroundings_get_one_line(fb, lease, text, cause):
    done = shell(fb, text)
    [line] = done.stderr.splitlines()
    assert done.returncode == 125
    assert cause in line


@pytest.mark.parametrize(
    "text",
    [
        "fb secret list >&-",
        "fb audit export <&- >&- 2>&-",
        "fb secret run -s T sh -c '! test -e /dev/fd/0' <&-",
        r"""cp "$KEY" $'\xe9.key'; fb --key-file $'\xe9.key' unlock""",
    ],
)
def test_what_can_do_without_goes_on(fb, lease, text):
    done = shell(fb, text)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_command_that_runs_for_long_collects_its_garbage():
    state = "print(gc.isenabled(), gc.get_threshold())"
    script = f"import gc; {state}; from cli.entry import _load_full_cli; _load_full_cli(); {state}"
    before, after = subprocess.check_output([sys.executable, "-I", "-c", script]).splitlines()
    assert before == after
