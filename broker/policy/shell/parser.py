"""The grammar of bash, strictly: what might be read in two ways is refused."""

import re
from typing import NamedTuple

from broker.policy.shell.scanner import Scanner
from broker.policy.shell.syntax import (
    Case,
    Chain,
    Condition,
    For,
    If,
    Negation,
    Node,
    Pipeline,
    Redirect,
    Redirected,
    Series,
    Simple,
    Subshell,
    Text,
    TooComplex,
    Unparsable,
    Variable,
    While,
    Word,
)

MAX_COMMANDS = 500
MAX_WORDS = 2000
MAX_RECOVERIES = 20

_END = r"(?=[ \t\n|&;()]|[<>](?!\()|\Z)"
_BLANKS = re.compile(r"(?>(?:[ \t]+|\\\n)*)(?:#[^\n]*)?")
_OPENER = re.compile(rf"\(\(?|(?:if|while|until|for|case|function|select|\{{|\[\[){_END}")
_CLOSER = re.compile(rf"\Z|\)|;;&?|;&|(?:then|elif|else|fi|do|done|esac|\}}){_END}")
_PREFIX = re.compile(rf"(?:!|time(?:[ \t]+-p)?(?:[ \t]+--)?){_END}")
_SEPARATOR = re.compile(r";(?![;&])|&|(?=\n)")
_AND_OR = re.compile(r"&&|\|\|")
_PIPE = re.compile(r"\|(?!\|)&?")
_REDIRECT = re.compile(r"(?:([0-9]*|\{\w+\})(<<<|<<-?|<[&>]|>[>&|]|[<>](?!\())|(&>>?))")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=", re.A)
_NAME = re.compile(rf"[A-Za-z_]\w*{_END}", re.A)
_IN = re.compile(rf"in{_END}")
_CONDITION_END = re.compile(rf"\]\]{_END}")
_CONDITION_OPERATOR = re.compile(r"&&|\|\||[()]|[<>](?!\()")
_LINE = re.compile(r"(?!\Z)([^\n]*)\n?")
_CONTINUED_LINE = re.compile(r"(?!\Z)((?>(?:[^\n\\]+|\\.?)*))\n?", re.S)
_RESUME = re.compile(r"(?:then|elif|else|do)\b|[^\n;&|(){`]*.?", re.S)


class Parsed(NamedTuple):
    script: Node
    problem: str | None
    needs_bash: bool


def parse(text: str, depth: int) -> Parsed:
    """After a problem the script is every command that could be made out, so that a deny still sees it."""
    parser = _Parser(text, depth)
    try:
        return Parsed(parser.script(), None, parser.needs_bash)
    except Unparsable as problem:
        parser.salvage()
        return Parsed(Series(parser.seen), str(problem), False)
    except TooComplex as problem:
        return Parsed(Series(parser.seen), str(problem), False)


class _Parser(Scanner):
    def __init__(self, text: str, depth: int) -> None:
        super().__init__(text, depth)
        self.seen: list[Node] = []
        self.heredocs: list[Redirect] = []  # those whose bodies start on the next line
        self.open_substitutions = 0

    def script(self) -> Node:
        script = self._series()
        if self.position < len(self.text) or self.heredocs:
            raise self.unexpected()
        return script

    def substitution(self) -> Node:
        outer, self.heredocs = self.heredocs, []
        self.open_substitutions += 1
        script, _ = self._series_until(")")
        if self.heredocs:
            raise self.unexpected()
        self.open_substitutions -= 1
        self.heredocs = outer
        return script

    def salvage(self) -> None:
        for _ in range(MAX_RECOVERIES):
            self.take(_RESUME)
            self.depth, self.heredocs = 0, []
            try:
                self.script()
                return
            except Unparsable:
                continue
            except TooComplex:
                return

    def _blank_lines(self) -> None:
        self.take(_BLANKS)
        while self.skip("\n"):
            for redirect in self.heredocs:
                redirect.target = self._heredoc(redirect)
            self.heredocs = []
            self.take(_BLANKS)

    def _heredoc(self, redirect: Redirect) -> Word:
        pieces = [part for part in redirect.target.parts if isinstance(part, Text)]
        if len(pieces) != len(redirect.target.parts) or "$" in redirect.target.source:
            raise Unparsable("a heredoc's delimiter holds an expansion")
        delimiter = "".join(piece.text for piece in pieces)
        quoted = any(piece.quoted for piece in pieces)
        body = ""
        while found := self.take(_LINE if quoted else _CONTINUED_LINE):
            line = found[1] if quoted else found[1].replace("\\\n", "")
            if redirect.operator == "<<-" and line != delimiter:
                line = line.lstrip("\t")
            if line == delimiter:
                self.needs_bash |= "\n" in found[1]
                return Word(body, (Text(body, True),)) if quoted else self._expanding_heredoc(body)
            if self.open_substitutions and line.startswith(delimiter) and ")" in line:
                break  # some versions of bash end the heredoc here
            body += line + "\n"
        raise Unparsable("a heredoc does not end clearly")

    def _expanding_heredoc(self, body: str) -> Word:
        inner = self.inner(body)
        inner.seen = self.seen
        word = inner.heredoc_body()
        self.needs_bash |= inner.needs_bash
        return word

    def _series(self) -> Node:
        self.descend()
        steps: list[Node] = []
        self._blank_lines()
        while not _CLOSER.match(self.text, self.position):
            step = self._chain()
            separator = self.take(_SEPARATOR)
            steps.append(Subshell(step) if separator and separator[0] == "&" else step)
            if not separator:
                break
            self._blank_lines()
        self.depth -= 1
        return steps[0] if len(steps) == 1 else Series(steps)

    def _series_until(self, *closers: str) -> tuple[Node, str]:
        body = self._series()
        found = _CLOSER.match(self.text, self.position)
        if not found or found[0] not in closers:
            raise self.unexpected()
        self.position = found.end()
        return body, found[0]

    def _chain(self) -> Node:
        first = self._pipeline()
        rest = []
        while operator := self.take(_AND_OR):
            self._blank_lines()
            rest.append((operator[0], self._pipeline()))
        return Chain(first, rest) if rest else first

    def _pipeline(self) -> Node:
        negated = False
        while prefix := self.take(_PREFIX):
            negated ^= prefix[0] == "!"
            self.needs_bash |= prefix[0] != "!"
            self.take(_BLANKS)
        stages = [self._command()]
        while pipe := self.take(_PIPE):
            if pipe[0] == "|&":
                stages[-1] = Subshell(stages[-1])  # with errors mixed in, its output is no longer known
            self._blank_lines()
            stages.append(self._command())
        pipeline = Pipeline(stages) if len(stages) > 1 else stages[0]
        return Negation(pipeline) if negated else pipeline

    def _command(self) -> Node:
        if len(self.seen) > MAX_COMMANDS:
            raise TooComplex("too many commands")
        opener = self.take(_OPENER)
        if not opener:
            return self._simple()
        body = self._compound(opener[0])
        redirects = []
        while self.take(_BLANKS) and (redirect := self._redirect()):
            redirects.append(redirect)
        return Redirected(body, redirects) if redirects else body

    def _simple(self) -> Simple:
        command = Simple([], [], [])
        self.seen.append(command)
        for _ in range(MAX_WORDS):
            if redirect := self._redirect():
                command.redirects.append(redirect)
            elif not command.words and (assignment := self.take(_ASSIGNMENT)):
                name, value = assignment[1], self.word() or Word("", ())
                if assignment[2]:
                    if value.source.startswith("~"):
                        raise Unparsable("a tilde after +=")
                    self.needs_bash = True
                    value = Word(value.source, (Variable(name, True), *value.parts))
                command.assignments.append((name, value))
            elif word := self.word():
                command.words.append(word)
            elif any(command):
                return command
            else:
                raise self.unexpected()
            self.take(_BLANKS)
        raise TooComplex("too many words")

    def _redirect(self) -> Redirect | None:
        found = self.take(_REDIRECT)
        if not found:
            return None
        descriptor, operator = found[1] or "", found[2] or found[3]
        if descriptor.startswith("{") or len(descriptor) > 4:
            raise Unparsable(f"the descriptor {descriptor!r} is not understood")
        self.needs_bash |= bool(found[3]) or len(descriptor) > 1
        self.take(_BLANKS)
        # bash ends the target after the dash of `>&-word`.
        closes = operator.endswith("&") and self.skip("-")
        redirect = Redirect(descriptor, operator, Word("-", (Text("-", True),)) if closes else self._word())
        if operator in ("<<", "<<-"):
            self.heredocs.append(redirect)
        return redirect

    def _word(self) -> Word:
        self.take(_BLANKS)
        if word := self.word():
            self.take(_BLANKS)
            return word
        raise self.unexpected()

    def _compound(self, opener: str) -> Node:
        match opener:
            case "(":
                return Subshell(self._series_until(")")[0])
            case "{":
                return self._series_until("}")[0]
            case "function" | "select":
                raise Unparsable(f"`{opener}` is not understood")
            case "if":
                return self._if()
            case "for":
                return self._for()
            case "case":
                return self._case()
            case "while" | "until":
                condition, _ = self._series_until("do")
                body, _ = self._series_until("done")
                return While(condition if opener == "while" else Negation(condition), body)
        self.needs_bash = True
        return Condition([Word("", (self.arithmetic(True),))]) if opener == "((" else self._condition()

    def _if(self) -> If:
        self.descend()
        condition, _ = self._series_until("then")
        then, closer = self._series_until("elif", "else", "fi")
        otherwise: Node = Series([])
        if closer != "fi":
            otherwise = self._if() if closer == "elif" else self._series_until("fi")[0]
        self.depth -= 1
        return If(condition, then, otherwise)

    def _for(self) -> For:
        self.take(_BLANKS)
        name = self.take(_NAME)
        self._blank_lines()
        if not name or not self.take(_IN):
            raise self.unexpected()
        words = []
        while self.take(_BLANKS) and (word := self.word()):
            words.append(word)
        self.skip(";")
        if self._series_until("do")[0] != Series([]):
            raise self.unexpected()
        return For(name[0], words, self._series_until("done")[0])

    def _case(self) -> Case:
        case = Case([self._word()], [])
        self._blank_lines()
        if not self.take(_IN):
            raise self.unexpected()
        while True:
            self._blank_lines()
            self.skip("(")
            case.words.append(self._word())
            if case.words[-1].source == "esac":
                return case
            while self.skip("|"):
                case.words.append(self._word())
            if not self.skip(")"):
                raise self.unexpected()
            branch, closer = self._series_until(";;", ";&", ";;&", "esac")
            case.branches.append(branch)
            if closer == "esac":
                return case

    def _condition(self) -> Condition:
        words, parentheses = [], 0
        while self.take(_BLANKS) and not self.take(_CONDITION_END):
            if operator := self.take(_CONDITION_OPERATOR):
                parentheses += (operator[0] == "(") - (operator[0] == ")")
                if parentheses < 0:
                    break
            else:
                words.append(self._word())
        if parentheses:  # inside a pattern's parentheses, `]]` does not end the test
            raise self.unexpected()
        return Condition(words)
