"""What is known of a word, and of the shell that expands it, without running anything."""

from typing import NamedTuple


class Value(NamedTuple):
    """An argument, a variable's content or a program's output. The defaults describe plain known text."""

    text: str  # the source text, if not known
    known: bool = True
    single: bool = True  # exactly one argument, rather than none or several
    dashed: bool = False  # though unknown, it may start with `-` and so be taken for an option
    tame: bool = True  # it holds no space, wildcard or colon that the text does not show
    private: bool = False  # it may hold a credential from the environment
    candidates: tuple[str, ...] | None = None  # all the paths that it can stand for
    nul_separated: bool = False  # how the candidates are parted, in output
    piped: bool = False  # as standard input: it is certainly a pipe

    def anything(self) -> "Value":
        """The same word, taken to stand for any number of any arguments."""
        return unknown(self.text, self.private)._replace(single=False)


def unknown(source: str = "", private: bool = False) -> Value:
    return Value(source, known=False, dashed=True, tame=False, private=private)


UNKNOWN = unknown()
PIPE = "/dev/fd/63"  # what `<(...)` expands to


class World(NamedTuple):
    """One state that the shell may be in. Branches make several, and a command is judged in each."""

    cwd: str | None
    variables: tuple[tuple[str, Value], ...] = ()

    def assign(self, name: str, value: Value) -> "World":
        return World(self.cwd, tuple(sorted({**dict(self.variables), name: value}.items())))

    def locate(self, path: str) -> str | None:
        """The absolute path, with every `..` kept: after a symlink only the file system can undo one."""
        if not path.startswith("/"):
            if self.cwd is None:
                return None
            path = f"{self.cwd}/{path}"
        return "/" + "/".join(name for name in path.split("/") if name not in ("", "."))
