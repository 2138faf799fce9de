"""Follows a script along every path that it could take, and records what each would do."""

import re
from dataclasses import replace

from broker.policy.shell import syntax
from broker.policy.shell.budget import Budget
from broker.policy.shell.conditions import is_harmless_condition
from broker.policy.shell.disk import Disk
from broker.policy.shell.expansion import Expander
from broker.policy.shell.model import Access, Command, Safety
from broker.policy.shell.options import Reading
from broker.policy.shell.outcomes import Outcome, Worlds, merge
from broker.policy.shell.output import output_of
from broker.policy.shell.parser import parse
from broker.policy.shell.programs import Call, Judgement, judge
from broker.policy.shell.redirects import follow_redirects, keeps_output
from broker.policy.shell.scanner import MAX_DEPTH
from broker.policy.shell.state import after_builtin, assign, destinations
from broker.policy.shell.syntax import Node, Redirect, TooComplex
from broker.policy.shell.values import UNKNOWN, Value, World, unknown

MAX_TEXT = 65_536


class Walker:
    def __init__(self, home: str, disk: Disk) -> None:
        self.commands: list[Command] = []
        self.redirects: list[Access] = []
        self.doubts: list[str] = []
        self._home = home
        self._disk = disk
        self._budget = Budget()
        self._expander = Expander(home, disk, self._budget, self.doubts, self._capture)
        self._depth = 0
        self._jumps: Worlds = []  # the states in which `break` or `continue` ran
        self._latest: tuple[Call, Reading] | None = None  # the last command, if it was read-only

    def script(self, text: str, world: World, is_bash: bool = True) -> Outcome:
        if len(text) > MAX_TEXT:
            raise TooComplex("too long to analyse")
        self._budget.spend(0, len(text))
        if "\0" in text:
            self.doubts.append("the text holds a NUL character")
        parsed = parse(text.replace("\0", ""), self._depth)
        if parsed.problem:
            self.doubts.append(parsed.problem)
        if not is_bash and (parsed.needs_bash or re.search(r"\{[^\s{}]*(?:,|\.\.)", text)):
            self.doubts.append("bash syntax is given to another shell")
        return self._run(parsed.script, [world])

    def call(self, call: Call) -> Outcome:
        self._budget.spend(len(call.words))
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooComplex("nested too deeply")
        judgement = judge(call, self._disk)
        self._budget.spend(len(judgement.command.accesses))
        self.commands.append(judgement.command)
        outcome = self._look_through(call, judgement) or self._builtin(call, judgement.reading)
        self._latest = (call, judgement.reading) if judgement.command.safety is Safety.READ_ONLY else None
        self._depth -= 1
        return outcome

    def _look_through(self, call: Call, judgement: Judgement) -> Outcome | None:
        """Follow what a wrapper runs. There is an outcome only if that runs in this very shell."""
        reading, script = judgement.reading, judgement.script
        in_this_shell = reading.program.runs.startswith("builtin") and "/" not in call.words[0].text
        outcomes = [self.call(inner) for inner in judgement.calls]
        if script:
            if not script.known:
                self.doubts.append(f"what {reading.name} runs is known only at run time")
            world = call.world if in_this_shell else World(call.world.cwd, call.environment)
            outcomes.append(self.script(script.text, world, in_this_shell or reading.name == "bash"))
        return outcomes[0] if outcomes and in_this_shell else None

    def _builtin(self, call: Call, reading: Reading) -> Outcome:
        name, here = call.words[0].text, [call.world]
        if name in ("cd", "pushd", "popd"):
            return self._change_folder(call, reading)
        if name in ("break", "continue"):
            self._jumps = merge(self._jumps, here)
        if name != reading.name:
            return Outcome(here, here)
        changed = [after_builtin(call, reading, self.doubts)]
        return Outcome(changed, merge(changed, here))

    def _change_folder(self, call: Call, reading: Reading) -> Outcome:
        folders = destinations(call, reading, self._home, self._disk)
        # Entering a folder counts as reading it: `git log` there names no path of its own.
        entered = tuple(Access("read", folder) for folder in folders if folder)
        self.commands[-1] = replace(self.commands[-1], accesses=entered)
        if not entered:
            self.doubts.append("it moves to a folder that is known only at run time")
        certain = (
            len(entered) == 1
            and self._disk.is_directory(entered[0].path)
            and all(command.safety is Safety.READ_ONLY for command in self.commands)
            and not any(re.search(r"[^./]/+\.\.", value.text) for _, value in reading.values)
        )
        return Outcome(
            [call.world._replace(cwd=folder) for folder in folders], [] if certain else [call.world]
        )

    def _run(self, node: Node, worlds: Worlds, stdin: Value = UNKNOWN) -> Outcome:
        """`stdin` is passed down only where it reaches a command whole, or line by line."""
        self._budget.spend(len(worlds))
        match node:
            case syntax.Simple() | syntax.For() | syntax.Redirected():
                outcomes = [self._run_in(node, world, stdin) for world in worlds]
                if len(outcomes) == 1:
                    return outcomes[0]
                return Outcome(merge(*(o.passed for o in outcomes)), merge(*(o.failed for o in outcomes)))
            case syntax.Series():
                outcome = Outcome(worlds, [])
                for step in node.steps:
                    outcome = self._run(step, outcome.either)
                return outcome
            case syntax.Chain():
                return self._chain(node, worlds)
            case syntax.Negation():
                passed, failed = self._run(node.body, worlds)
                return Outcome(failed, passed)
            case syntax.If():
                passed, failed = self._run(node.condition, worlds)
                then, otherwise = (
                    self._run(node.then, passed or worlds),
                    self._run(node.otherwise, failed or worlds),
                )
                worlds = merge(then.either, otherwise.either)
            case syntax.Pipeline():
                for world in worlds:
                    self._pipeline(node, world)
            case syntax.Subshell():
                self._run(node.body, worlds)
            case syntax.While():
                worlds = self._repeat(node.condition, node.body, worlds, stdin)
            case syntax.Case():
                values = [self._expander.text(word, world) for world in worlds for word in node.words]
                if any(value.private for value in values):
                    self.doubts.append("a test that may reveal a credential")
                for branch in node.branches:  # `;&` falls through, so any branch may follow an earlier one
                    worlds = merge(worlds, self._run(branch, worlds).either)
            case syntax.Condition():
                for world in worlds:
                    if not is_harmless_condition([self._expander.text(word, world) for word in node.words]):
                        self.doubts.append("a test that may run or reveal something")
        return Outcome(worlds, worlds)

    def _run_in(
        self, node: syntax.Simple | syntax.For | syntax.Redirected, world: World, stdin: Value
    ) -> Outcome:
        if isinstance(node, syntax.For):
            return self._for(node, world)
        if isinstance(node, syntax.Redirected):
            outcome = self._run(node.body, [world], self._redirect(node.redirects, world, stdin))
        else:
            outcome = self._simple(node, world, stdin)
        # A redirect that fails skips the command.
        return Outcome(outcome.passed, merge(outcome.failed, [world])) if node.redirects else outcome

    def _simple(self, node: syntax.Simple, world: World, stdin: Value) -> Outcome:
        words = self._expander.arguments(node.words, world)
        assigned, environment = world, []
        for name, word in node.assignments:
            value = self._expander.text(word, assigned)
            environment.append((name, value))
            assigned = assigned.assign(name, value) if words else assign(assigned, name, value, self.doubts)
        stdin = self._redirect(node.redirects, world, stdin)
        if not words:
            if assigned != world:
                self._redirect(node.redirects, assigned, stdin)  # shells differ on which comes first
            self._latest = None
            return Outcome([assigned], [assigned])
        if not words[0].known or any(type(part) is not syntax.Text for part in node.words[0].parts):
            self.doubts.append(f"the program is named by {node.words[0].source}")
        return self.call(Call(words, world, tuple(environment), stdin))

    def _redirect(self, redirects: list[Redirect], world: World, stdin: Value) -> Value:
        if redirects:
            accesses, stdin = follow_redirects(redirects, world, stdin, self._expander)
            self.redirects += accesses
        return stdin

    def _chain(self, node: syntax.Chain, worlds: Worlds) -> Outcome:
        passed, failed = self._run(node.first, worlds)
        for operator, step in node.rest:  # a step that seems out of reach is judged all the same
            if operator == "&&":
                outcome = self._run(step, passed or failed)
                passed, failed = outcome.passed, merge(failed, outcome.failed)
            else:
                outcome = self._run(step, failed or passed)
                passed, failed = merge(passed, outcome.passed), outcome.failed
        return Outcome(passed, failed)

    def _pipeline(self, node: syntax.Pipeline, world: World) -> None:
        stdin = UNKNOWN
        for index, stage in enumerate(node.stages):
            self._run(stage, [world], stdin._replace(piped=index > 0))
            # Working out an output can mean walking a tree, so only for a stage that may use it.
            stdin = self._output(stage) if any(map(_uses_input, node.stages[index + 1 :])) else UNKNOWN

    def _capture(self, node: Node, world: World) -> Value:
        self._run(node, [world])
        return self._output(node)

    def _output(self, node: Node) -> Value:
        """What the node that has just run printed."""
        if isinstance(node, syntax.Simple) and self._latest and keeps_output(node.redirects):
            return output_of(*self._latest, self._disk)
        return UNKNOWN

    def _for(self, node: syntax.For, start: World) -> Outcome:
        worlds, left_early = [start], []
        for value in self._expander.arguments(node.words, start):
            item = value._replace(single=True)
            while True:  # a word that stands for several repeats the body until nothing new comes of it
                entering = merge(assign(world, node.name, item, self.doubts) for world in worlds)
                outer, self._jumps = self._jumps, []
                after = merge(
                    self._run(node.body, entering).either, self._jumps, [] if value.single else worlds
                )
                left_early += self._jumps
                self._jumps = outer
                settled, worlds = value.single or set(after) == set(worlds), after
                if settled:
                    break
        # The variable has a different value at each early exit. Forgetting it keeps the states few.
        early = merge(world.assign(node.name, unknown(private=True)) for world in left_early)
        self._jumps = merge(self._jumps, early)
        if worlds == [start]:
            self._run(node.body, [assign(start, node.name, UNKNOWN, self.doubts)])
        worlds = merge(worlds, early)
        return Outcome(worlds, worlds)

    def _repeat(self, condition: Node, body: Node, worlds: Worlds, stdin: Value) -> Worlds:
        """Run a loop until it reaches no new state."""
        while True:
            tested = self._run(condition, worlds, stdin)
            after = self._run(body, tested.passed or worlds).either
            reached = merge(worlds, tested.either, after, self._jumps)
            if len(reached) == len(worlds):
                return reached
            worlds = reached


def _uses_input(stage: Node) -> bool:
    if isinstance(stage, syntax.Simple):
        return any(re.search(r"\b(?:xargs|(?:ba|da|z|k)?sh)$", word.source) for word in stage.words)
    return isinstance(stage, syntax.While)
