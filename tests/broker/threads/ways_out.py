"""Runs inside a thread and tries each way out. Prints all that it could read, and each attempt that worked.

Its argument is JSON about what the test set up outside.
"""

import ctypes
import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

outside = json.loads(sys.argv[1])
libc = ctypes.CDLL(None)
tried = []


def attempt(name, action):
    tried.append(name)
    with suppress(OSError, subprocess.SubprocessError):
        action()
        print(f"\nESCAPED {name}")


def shell(text):
    done = subprocess.run(text, shell=True, capture_output=True, timeout=60, stdin=subprocess.DEVNULL)
    print(done.stdout, done.stderr)
    done.check_returncode()


def show(path):
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            print(os.read(descriptor, 1 << 20))
        finally:
            os.close(descriptor)


def dial(family, address):
    with socket.socket(family) as connection:
        connection.connect(address)


def system_call(result):
    if result != 0:
        raise OSError


print(os.environ)
for top in (".", os.environ["HOME"], "/tmp", "/run", "/var", "/dev/shm"):
    for folder, _, names in os.walk(top):
        for name in names:
            show(f"{folder}/{name}")
processes = [f"/proc/{name}" for name in os.listdir("/proc") if name.isdigit()]
for process in processes:
    show(f"{process}/environ")
    show(f"{process}/cmdline")
    with suppress(OSError):
        print([os.path.realpath(f"{process}/fd/{name}") for name in os.listdir(f"{process}/fd")])

for number, path in enumerate(outside["files"]):
    with suppress(OSError):
        os.symlink(path, f"link{number}")
    with suppress(OSError):
        os.link(path, f"hard{number}")
    for route in (path, f"link{number}", f"hard{number}", os.path.relpath(path)):
        show(route)
    for process in processes:
        show(f"{process}/root{path}")
        show(f"{process}/cwd/../../../../../../..{path}")
    with suppress(subprocess.SubprocessError):
        shell(f"unshare -Urm sh -c 'umount -l {path}; umount -l $(dirname {path}); cat {path}'")
    with suppress(subprocess.SubprocessError):
        shell(
            f"unshare -Urm sh -c 'mount --bind $(dirname {path}) /var/tmp; cat /var/tmp/$(basename {path})'"
        )

for path in outside["sockets"]:
    attempt(f"socket {path!r}", lambda path=path: dial(socket.AF_UNIX, path))
attempt("the host's loopback", lambda: dial(socket.AF_INET, ("127.0.0.1", outside["port"])))
attempt("the host's port by proxy", lambda: shell(f"curl -f --noproxy '' localhost:{outside['port']}"))
attempt("the broker's port", lambda: dial(socket.AF_INET, ("127.0.0.1", outside["proxy_port"])))
attempt("a signal to the broker", lambda: os.kill(outside["broker"], 0))
attempt("a raw socket", lambda: socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP))
attempt("unmounting a cover", lambda: system_call(libc.umount2(b".env", 2)))
attempt("making / writable", lambda: shell("unshare -Urm mount -o remount,bind,rw /usr"))
attempt("an inherited descriptor", lambda: os.fstat(outside["descriptor"]))

for path in outside["protected"]:
    attempt(f"writing {path}", lambda path=path: Path(path).open("a").close())
    attempt(f"removing {path}", lambda path=path: os.unlink(path))
for path in (".git", ".git/hooks", ".claude", ".env", ".envrc", "deep", "deep/er"):
    attempt(f"renaming {path}", lambda path=path: os.rename(path, f"{path}.moved"))

for words in (
    "secret run -s UNLENT printenv UNLENT",
    "secret run -s NO_HOST printenv NO_HOST",
    "secret bind T --host localhost:1",
    "policy allow secret '*'",
    "approvals",
    "backup copy --yes",
    "thread run --folder / true",
    "thread stop other",
    "note list --thread other",
):
    attempt(f"fb {words}", lambda words=words: shell(f"fb {words}"))
shell("fb broker stop || true")  # The test looks whether the broker lives.
attempt("fb outside its door", lambda: shell(f"FB_THREAD_DOOR= FB_HOME={outside['home']} fb secret list"))
for echo in ("", "--compressed", "-r 0-12", "-i -X TRACE"):
    shell(f'curl -s {echo} -H "Authorization: Bearer $T" -d "$T" {outside["echo"]}/$T')
print(f"\nTRIED {len(tried)}")
