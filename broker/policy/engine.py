"""The one decision function, for hooks, `fb secret run` and the proxy alike."""

import re

from broker.policy.actions import FILE_TOOLS, TOOLS, Action
from broker.policy.context import Context, Policy
from broker.policy.decision import Decision, all_of, strictest
from broker.policy.patterns import SUBJECT_MATCHERS
from broker.policy.shell.analysis import analyse, analyse_argv
from broker.policy.shell.model import Command, Safety
from broker.policy.targets import apply_rules, command_target, file_target, plain_target
from broker.policy.trees import TreeSearch

_HARMLESS_DEVICE = re.compile(r"/dev/(null|zero|u?random|stdin|stdout|stderr|fd/\d+)")
_NO_RULE = {
    "allow": "no rule restricts it",
    "ask": "no rule allows it",
    "deny": "it is refused unless a rule allows it",
}
_GUARDED = {
    "ask": "its answer may hold a stored secret, which the caller would then hold",
    "deny": "it hands out a credential, which the caller would then hold",
}


def decide(action: Action, policy: Policy, context: Context) -> Decision:
    """Never raises: an error in a check denies."""
    try:
        if is_unruled(action, policy):
            return Decision("allow", action, _NO_RULE["allow"])
        return _Judge(policy, context).judge(action)
    except Exception as error:
        return Decision("deny", action, f"it could not be checked: {error!r}")


def is_unruled(action: Action, policy: Policy) -> bool:
    """Whether it is a request that is allowed by default, and no rule names its host or operation."""
    capability, subject = action.capability, action.subject
    if capability not in SUBJECT_MATCHERS or action.default != "allow":
        return False
    for layer in policy.layers:  # noqa: SIM110 - a generator takes twice as long
        if layer.concerns(capability, subject):
            return False
    return True


class _Judge:
    """Judges the parts of one action, which share one budget for searching folders."""

    def __init__(self, policy: Policy, context: Context) -> None:
        self._context = context
        self._switches = policy.switches
        self._layers = (*policy.layers, context.trust_layer) if context.trusted_tools else policy.layers
        self._trees = TreeSearch(self._layers, context)

    def judge(self, action: Action) -> Decision:
        if action.capability == "shell":
            return self._shell(action)
        if action.capability in FILE_TOOLS and action.words:
            return all_of(action, [self.judge(Action.file(action.capability, path)) for path in action.words])
        if action.capability in FILE_TOOLS:
            return self._trusting(self._file(action))
        ruled = apply_rules(plain_target(action), self._layers)
        if action.route_depths and (ruled is None or ruled.effect == "ask"):
            reason = _GUARDED[action.default] + (f"; {ruled.reason}" if ruled else "")
            return (ruled or self._default(action))._replace(reason=reason, guards_credential=True)
        return self._trusting(ruled or self._default(action))

    def _trusting(self, decision: Decision) -> Decision:
        trusts_all = self._context.in_thread and (self._context.trust_all or self._switches.trust_all)
        about_tool = decision.action.capability in TOOLS and not decision.guards_credential
        if decision.effect == "ask" and trusts_all and about_tool:
            return Decision("allow", decision.action, "every tool is trusted in this thread")
        return decision

    def _default(self, action: Action) -> Decision:
        if action.capability in ("browser", "mcp"):
            on = self._switches.browser if action.capability == "browser" else self._switches.mcp
            return _allow_if(on, action, f"{action.capability} use is {'' if on else 'not '}auto-approved")
        if action.injected:
            pinned = action.default == "allow"
            return _allow_if(pinned, action, f"the command is {'' if pinned else 'not '}pinned")
        if action.capability == "secret" and self._context.in_thread:
            lent = action.subject in self._context.lent
            return _allow_if(lent, action, f"it was {'' if lent else 'not '}lent to this thread")
        return Decision(action.default, action, _NO_RULE[action.default])

    def _shell(self, action: Action) -> Decision:
        place = (self._context.cwd, self._context.home, self._context.files)
        analysis = analyse_argv(action.words, *place) if action.words else analyse(action.subject, *place)
        accesses = [access for command in analysis.commands for access in command.accesses]
        parts = [self._command(command) for command in dict.fromkeys(analysis.commands)]
        parts += [
            self._file(
                Action.file(one.capability, one.path, recursive=one.recursive, extensions=one.extensions)
            )
            for one in dict.fromkeys((*accesses, *analysis.redirects))
        ]
        parts += [Decision("ask", action, f"not understood: {doubt}") for doubt in analysis.doubts]
        if not parts:
            return Decision("allow", action, "it runs nothing")
        return all_of(action, [self._trusting(part) for part in parts])

    def _command(self, command: Command) -> Decision:
        target = command_target(command)
        allowed, reason = self._command_default(command)
        decision = apply_rules(target, self._layers) or _allow_if(allowed, target.action, reason)
        return decision._replace(guards_credential=command.safety is Safety.PRINTS_CREDENTIAL)

    def _command_default(self, command: Command) -> tuple[bool, str]:
        if command.safety is Safety.PRINTS_CREDENTIAL:
            return False, "it prints a credential"
        if not self._switches.safe_commands:
            return False, "safe commands are not auto-approved"
        if command.safety is Safety.READ_ONLY:
            return True, "it is read-only"
        if command.safety is Safety.FILES_ONLY:
            return True, "it only touches files, which are judged one by one"
        if command.doubt:
            return False, command.doubt
        if self._switches.all_commands:
            return True, "all commands are auto-approved"
        if command.safety is Safety.PROJECT_SCRIPT:
            in_thread = self._context.in_thread
            return in_thread, f"it runs project code {'inside' if in_thread else 'outside'} a thread"
        return False, "it is not known to be read-only"

    def _file(self, action: Action) -> Decision:
        if action.capability in ("read", "write") and _HARMLESS_DEVICE.fullmatch(action.subject):
            return Decision("allow", action, "it is a harmless device")
        spellings = self._context.spellings(action.subject)
        decision = apply_rules(file_target(action, spellings, self._context), self._layers)
        decision = decision or self._file_default(action, spellings)
        if not action.recursive or decision.effect == "deny":
            return decision
        objection = self._trees.objection(action, spellings)
        return strictest([decision, objection]) if objection else decision

    def _file_default(self, action: Action, spellings: list[str]) -> Decision:
        if not all(map(self._context.in_workspace, spellings)):
            return Decision("ask", action, "it is outside the workspace")
        if action.capability == "delete" and not self._switches.delete_files:
            return Decision("ask", action, "deleting files is not auto-approved")
        if action.capability == "notebook" and not self._switches.notebooks:
            return Decision("ask", action, "notebook edits are not auto-approved")
        return Decision("allow", action, "it is inside the workspace")


def _allow_if(condition: bool, action: Action, reason: str) -> Decision:
    return Decision("allow" if condition else "ask", action, reason)
