"""fb on a real pseudo-terminal."""

import pexpect

from tests.support.fb import FB

PASSPHRASE = "correct horse battery"
PROVE = ("Passphrase: ", PASSPHRASE)
CHOOSE = ("New passphrase: ", PASSPHRASE, "Once more: ", PASSPHRASE)


def converse(fb, *arguments, dialogue=(), status=0):
    """`dialogue` alternates the prompts to wait for and the lines to type. Returns all that was shown."""
    child = pexpect.spawn(
        FB, list(map(str, arguments)), env=fb.env, cwd=fb.work, encoding="utf-8", timeout=60
    )
    shown = ""
    for prompt, line in zip(dialogue[::2], dialogue[1::2], strict=True):
        child.expect_exact(prompt)
        shown += child.before + prompt
        child.send(f"{line}\r")
    shown += child.read()
    assert child.wait() == status, shown
    child.close()
    return shown
