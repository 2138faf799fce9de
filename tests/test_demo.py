import re
import subprocess
import sys

from tests.support.programs import ROOT


def test_the_demo_lists_buckets_with_a_placeholder_that_fails_without_the_broker():
    command = [sys.executable, "-m", "scripts.demo"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"aws s3 ls\n.* invoices\n.* photos\n", done.stdout)
    real_id = re.search(r"the real key, (\w+)", done.stdout)[1]
    assert re.search(r"AWS_ACCESS_KEY_ID=(\w+)", done.stdout)[1] != real_id
    assert "InvalidAccessKeyId" in done.stderr
    assert "allow" in done.stdout.partition("$ fb audit list")[2]
    in_thread = done.stdout.partition("$ fb thread run")[2]
    assert "photos" in in_thread or "no kernel lock" in done.stdout
    assert "PASSWORD" not in in_thread
