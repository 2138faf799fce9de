"""Where every `fb` command starts. The commands that agents run all day never load Typer."""

import sys

from broker.errors import FAILED, REFUSED, BrokerError
from broker.policy.text import printable

_INTERRUPTED = 130
_NOT_A_HOOK_CALL = {"install", "uninstall", "-h", "--help"}


def run(arguments: "list[str]") -> None:
    try:
        key_file, words = _split_global_options(arguments)
        if words[:1] == ["hook"] and words[1:] and not _NOT_A_HOOK_CALL.intersection(words):
            from cli import hook

            hook.main(words[1:])
        if words[:2] == ["secret", "run"]:
            from cli import secret_run

            secret_run.main(words[2:], key_file)  # Returns only if it was asked for help.
        if words[:2] == ["thread", "run"]:
            from cli import thread_run

            thread_run.main(words[2:], key_file)
        from cli.app import main

        main(arguments)
    except BrokerError as error:
        _fail(str(error), error.exit_status)
    except BrokenPipeError:
        sys.stdout = None  # The reader has left, as `head` does; there is nobody to flush to.
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), FAILED)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def _split_global_options(arguments: "list[str]") -> "tuple[str | None, list[str]]":
    if arguments[:1] == ["--key-file"] and arguments[1:]:
        return arguments[1], arguments[2:]
    if arguments and arguments[0].startswith("--key-file="):
        return arguments[0].partition("=")[2], arguments[1:]
    return None, arguments


def _fail(message: str, status: int) -> None:
    # Only a refusal has several lines, and what an agent wrote is already spelled out in it.
    lines = message.split("\n") if status == REFUSED else [message]
    print("fb:", "\n".join(map(printable, lines)), file=sys.stderr)
    sys.exit(status)
