"""The steps of deploy/README.md for a system service, with the real sudo, on a machine of their own."""

import sys

from tests.deploy.files import unit
from tests.docs.pages import block_under, type_script
from tests.support.install import index_variables, snapshot
from tests.support.programs import ROOT, VENV_BIN, need
from tests.support.terminal import CHOOSE, PROVE
from tests.support.users import OWN_PROCESSES, as_user, folder_of

_UNIT = unit("system")
_BORROWED = ("alternatives", "hosts", "ld.so.cache", "login.defs", "pam.d", "resolv.conf", "security", "ssl")
_PATH = f"/usr/local/bin:{sys.base_prefix}/bin:/usr/sbin:/usr/bin:/bin"
_FILES = {
    "passwd": "root:x:0:0::/root:/bin/sh\nbuild:x:4321:4321::/home/build:/bin/sh\n",
    "group": "root:x:0:\nbuild:x:4321:\n",
    "shadow": "root:*:1::::::\nbuild:*:1::::::\n",
    "sudoers": f'Defaults !fqdn, secure_path="{_PATH}", env_keep+="PIP_* SSL_*"\nroot ALL=(ALL:ALL) ALL\n',
}
# What systemd would do with the unit. tests/deploy/ holds the broker to the unit's limits.
_SYSTEMCTL = f"""#!/bin/sh -e
test -f "/etc/systemd/system/$3.service"
export CREDENTIALS_DIRECTORY=/run/credentials
install -D -o fb -m 400 {_UNIT["LoadCredential"][0].removeprefix("key:")} $CREDENTIALS_DIRECTORY/key
install -d -o fb /run/fb
cd /
setsid --fork setpriv --reuid=fb --regid=fb --clear-groups \\
    env HOME=/var/lib/fb {_UNIT["Environment"][0]} {_UNIT["ExecStart"][0]} </dev/null
timeout 60 sh -c 'until test -S /run/fb/broker.sock; do sleep 0.05; done'
"""


def follow_system_steps(folder, install):
    """Returns all that was shown, and last the variables that the user `build` is then lent."""
    need("sudo")
    mounts = []
    for path in ("etc", "home", "opt", "run", "usr/local/bin", "var/lib", "var/log"):
        mounts += ["--bind", folder_of(0, folder / path, 0o755), f"/{path}"]
    for path in (f"/etc/{name}" for name in _BORROWED):
        mounts += ["--ro-bind-try", path, path]
    for name, text in _FILES.items():
        (folder / "etc" / name).write_text(text)
    (folder / "etc/systemd/system").mkdir(parents=True)
    folder_of(4321, folder / "home/build")
    (folder / "usr/local/bin/systemctl").write_text(_SYSTEMCTL)
    (folder / "usr/local/bin/systemctl").chmod(0o755)

    installing, rest = block_under("deploy/README.md", "A system service").split("\n", 1)
    if install:
        snapshot(folder / "home/source")
        script = f"git clone --quiet /home/source /home/fb; cd /home/fb\n{installing}\n{rest}"
    else:
        script = f"mkdir /opt/fb; ln -s {VENV_BIN} /opt/fb/bin; cd {ROOT}\n{rest}"
    script += "sudo -iu build fb secret run -s GITHUB_TOKEN env"
    token = f"ghp_{'a1B2' * 9}"
    dialogue = (*CHOOSE, *PROVE, *PROVE, "(hidden): ", token, *PROVE)
    env = index_variables() | {"PATH": _PATH, "TERM": "xterm"}
    shown = type_script([*OWN_PROCESSES, *as_user(0, *mounts)], script, env, *dialogue)
    assert token not in shown
    return shown
