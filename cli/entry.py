"""Where every `fb` command starts. The commands that agents run all day never load Typer."""

import os
import sys

from broker.errors import FAILED, REFUSED, BrokerError

TYPE_CHECKING = False  # `typing` is too slow to import here.
if TYPE_CHECKING:
    from collections.abc import Callable

_INTERRUPTED = 130
_NOT_A_HOOK_CALL = {"install", "uninstall", "-h", "--help"}


def run(arguments: "list[str]") -> None:
    try:
        key_file, words = _split_global_options(arguments)
        if words[:1] == ["hook"] and words[1:] and not _NOT_A_HOOK_CALL.intersection(words):
            from cli import hook

            hook.main(words[1:])  # With a closed stream it fails, and so blocks the call.
        _stand_in_for_closed_streams()
        if words[:2] == ["secret", "run"]:
            from cli import secret_run

            secret_run.main(words[2:], key_file)  # Returns only if it was asked for help.
        if words[:2] == ["thread", "run"]:
            from cli import thread_run

            thread_run.main(words[2:], key_file)
        _run_until_the_reader_leaves(_load_full_cli(), arguments)
    except BrokerError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        _fail(_describe(error), FAILED)
    except UnicodeEncodeError as error:
        # Its own message could quote a value.
        _fail(f"an argument or a path is not valid {error.encoding.upper()} text", FAILED)
    except KeyboardInterrupt:
        _leave(_INTERRUPTED)


def _load_full_cli() -> "Callable[[list[str]], None]":
    import atexit
    import gc

    gc.disable()  # Imports make many objects and no garbage.
    from cli.app import main

    gc.freeze()
    gc.enable()  # Some commands run for days.
    atexit.register(gc.freeze)  # A last collection would take a tenth of a command's time.
    return main


def _run_until_the_reader_leaves(main: "Callable[[list[str]], None]", arguments: "list[str]") -> None:
    try:
        try:
            main(arguments)
        finally:
            _flush_output()
    except BrokenPipeError:
        _leave(0)  # as `head` does


def _stand_in_for_closed_streams() -> None:
    """Each gets its own number back, so that no socket takes it. It is closed again on exec."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _flush_output() -> None:
    """Here a failure can still be worded."""
    try:
        sys.stdout.flush()
    except OSError as error:
        error.filename = "standard output"
        raise


def _describe(error: OSError) -> str:
    if isinstance(error, FileNotFoundError) and not os.path.isabs(error.filename or ""):
        try:
            os.getcwd()
        except FileNotFoundError:
            return "the current folder was deleted; change to another one"
    return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)


def _split_global_options(arguments: "list[str]") -> "tuple[str | None, list[str]]":
    if arguments[:1] == ["--key-file"] and arguments[1:]:
        return arguments[1], arguments[2:]
    if arguments and arguments[0].startswith("--key-file="):
        return arguments[0].partition("=")[2], arguments[1:]
    return None, arguments


def _fail(message: str, status: int) -> None:
    from broker.policy.text import printable

    # Only a refusal has several lines, and what an agent wrote is already spelled out in it.
    lines = message.split("\n") if status == REFUSED else [message]
    try:
        print("fb:", "\n".join(map(printable, lines)), file=sys.stderr, flush=True)
    finally:
        _leave(status)


def _leave(status: int) -> None:
    # Python's own exit waits for the thread that first imported `threading`. A launcher's never ends.
    os._exit(status)
