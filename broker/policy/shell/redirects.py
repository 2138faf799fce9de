"""What redirects read and write."""

import re

from broker.policy.shell.expansion import Expander
from broker.policy.shell.model import Access
from broker.policy.shell.roles import Footprint
from broker.policy.shell.syntax import Redirect
from broker.policy.shell.values import UNKNOWN, Value, World

_ROLES = {"<": "read", "<&": "read", "<>": "edit"}


def follow_redirects(
    redirects: list[Redirect], world: World, stdin: Value, expander: Expander
) -> tuple[list[Access], Value]:
    """The files that they open, and what standard input then holds."""
    footprint = Footprint(world, expander.disk)
    for redirect in redirects:
        is_input = redirect.operator.startswith("<")
        # Through /dev/stdout, a file that was opened for reading as descriptor 1 can be written.
        if redirect.descriptor not in (("", "0") if is_input else ("", "1", "2")):
            expander.doubts.append(f"an unusual redirect of descriptor {redirect.descriptor}")
        if redirect.operator.startswith("<<"):
            stdin = expander.text(redirect.target, world)
            if stdin.private:
                expander.doubts.append("the input may hold a credential from the environment")
            continue
        stdin = UNKNOWN if is_input else stdin
        for target in expander.arguments([redirect.target], world):
            if not _open(redirect.operator, target, footprint):
                expander.doubts.append(
                    f"the redirect {redirect.operator} {target.text} is not to a known file"
                )
    return footprint.accesses, stdin


def keeps_output(redirects: list[Redirect]) -> bool:
    """Whether standard output stays where it was, with nothing else mixed in."""
    return all(
        redirect.operator.startswith("<<")
        or (redirect.descriptor, redirect.target.source) == ("2", "/dev/null")
        for redirect in redirects
    )


def _open(operator: str, target: Value, footprint: Footprint) -> bool:
    if operator.endswith("&") and target.known and re.fullmatch(r"[0-9]+|-", target.text):
        return operator == ">&" and target.text in ("1", "2", "-")
    opened = footprint.add(_ROLES.get(operator, "write"), Value("./-") if target == Value("-") else target)
    # bash opens a socket for /dev/tcp, and expands the target of `>&` a second time.
    return opened and not target.text.startswith(("/dev/tcp/", "/dev/udp/")) and not operator.endswith("&")
