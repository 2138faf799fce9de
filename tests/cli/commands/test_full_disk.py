import subprocess

from tests.support.programs import need, unavailable
from tests.support.servers import Server

# Each `try` prints one line: its label, fb's exit status and all that fb said.
SCRIPT = r"""
mount -t tmpfs -o size=2m tmpfs "$FB_HOME" && mount -t tmpfs -o size=4k tmpfs small || exit
trap 'fb broker stop >/dev/null' EXIT
try() { label=$1; shift; said=$(fb --key-file admin.key "$@" 2>&1 >/dev/null); echo "$label $? $said"; }
fill() { cat /dev/zero >>"$1/filler" 2>/dev/null; }

fill "$FB_HOME"; try init init; rm "$FB_HOME/filler"
try ok init
echo the-first-value | try ok secret set T --host "$URL"
try ok backup saved
fill small; try backup backup small/saved

# The disk fills up under a running command.
fb secret run -s T sh -c '
    ask() { curl -s -H "Authorization: Bearer $T" "$URL/$1" >>answers; }
    ask before; cat /dev/zero >>"$FB_HOME/filler" 2>/dev/null
    # What is already allocated may still take some records.
    for number in $(seq 200); do grep -q "is full" answers || ask "full-$number"; done'

fill "$FB_HOME"
echo the-second-value | try set secret set T
try rotate key rotate
try restore restore saved --yes
try ok broker stop
fill "$FB_HOME"; try start secret run -s T true

rm "$FB_HOME/filler"
try ok unlock
try ok secret run -s T true
try ok audit verify
fb --key-file admin.key audit export >exported
try versions secret rollback T 2
"""


def test_a_full_disk_gets_one_line_and_nothing_is_lost(new_fb):
    for folder in (new_fb.home, new_fb.work / "small"):
        folder.mkdir()
    private = [need("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*private, "mount", "-t", "tmpfs", "tmpfs", new_fb.home]).returncode:
        unavailable("this machine does not allow a private mount namespace")
    with Server(tls=False) as server:
        env = new_fb.env | {"URL": server.url}
        printed = subprocess.check_output([*private, "sh", "-c", SCRIPT], env=env, cwd=new_fb.work, text=True)
    recorded = (new_fb.work / "exported").read_text()
    assert server.seen
    assert all(f'"path":"{seen.target}"' in recorded for seen in server.seen)
    assert "is full" in (new_fb.work / "answers").read_text()
    *steps, last = (line.split(" ", 2) for line in printed.splitlines())
    for label, status, said in steps:
        if label == "ok":
            assert status == "0", printed
        else:
            assert status == "125", printed
            assert "is full" in said or "No space left" in said, printed
    assert "has no version 2" in last[2]
