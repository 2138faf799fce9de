"""Where every `fb` command starts. The commands that agents run all day never load Typer."""

import sys

from broker.errors import FAILED, BrokerError
from cli.text import printable

_INTERRUPTED = 130


def run(arguments: "list[str]") -> None:
    try:
        words = _after_global_options(arguments)
        if words[:2] == ["secret", "run"]:
            from cli import secret_run

            secret_run.main(words[2:])  # Returns only if it was asked for help.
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


def _after_global_options(arguments: "list[str]") -> "list[str]":
    if arguments[:1] == ["--key-file"]:
        return arguments[2:]
    return arguments[1:] if arguments and arguments[0].startswith("--key-file=") else arguments


def _fail(message: str, status: int) -> None:
    print(f"fb: {printable(message)}", file=sys.stderr)
    sys.exit(status)
