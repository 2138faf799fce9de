"""The `fb` console script."""

import os
import sys


def main() -> None:
    # `cli` and `broker` are common names: a project on PYTHONPATH must not stand in for ours.
    if "PYTHONPATH" in os.environ:
        sys.path.insert(0, os.path.dirname(__file__))
    if sys.argv[1:] in (["hook", "claude"], ["hook", "codex"]):
        from cli import hook  # Every tool call waits for this, so it skips even the dispatcher.

        hook.main(sys.argv[2:])
    from cli.entry import run

    run(sys.argv[1:])
