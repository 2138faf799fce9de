"""fb policy"""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from broker.errors import BrokerError
from broker.home import Home
from broker.policy.actions import EFFECTS, Action, Capability, Effect
from broker.policy.text import printable
from cli import output
from cli.admin import Admin, ask
from cli.commands.report import print_family
from cli.files import read_text
from cli.output import AsJson, Yes

if TYPE_CHECKING:
    from broker.policy.rules import Rule

app = typer.Typer(name="policy", help="The rules that deny, ask or allow.", no_args_is_help=True)

Pattern = Annotated[str, typer.Argument(metavar="PATTERN")]
IsRegex = Annotated[bool, typer.Option("--regex", help="PATTERN is a regular expression for the whole text.")]


def report_change(result: dict[str, Any]) -> None:
    version = result["version"]
    output.say(f"The settings are now version {version}." if result["changed"] else "Nothing changed.")


@app.command()
def check(
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="Shell text, in quotes, after --.")],
    cwd: Annotated[Path, typer.Option(help="The folder that it would run in.")] = Path(),
    capability: Annotated[Capability, typer.Option("--as", help="What kind of action TEXT is.")] = "shell",
    as_json: AsJson = False,
) -> None:
    """Say what fb would decide, and by which rule for each part. Nothing runs."""
    subject = text[0] if len(text) == 1 else shlex.join(text)
    try:
        Action.from_text(capability, subject)
    except ValueError as error:
        raise BrokerError(f"expected [METHOD] URL: {error}") from None
    decision = ask("check", capability, str(cwd.absolute()), subject)
    if as_json:
        output.print_json(decision)
        return
    output.say(f"{decision['decision']}: {decision['reason']}")
    parts = decision["parts"] or [decision]
    output.table(
        ("", "PART", "RULE", "WHY"), ((p["decision"], p["action"], p["rule"], p["reason"]) for p in parts)
    )


def _add_rule_command(effect: Effect) -> None:
    @app.command(effect, help=f"Add a rule that says {effect}.")
    def add(
        context: typer.Context,
        capability: Capability,
        pattern: Pattern,
        regex: IsRegex = False,
        reason: Annotated[str, typer.Option(help="Shown in questions and refusals.")] = "",
    ) -> None:
        rule = {
            "effect": effect,
            "capability": capability,
            "pattern": pattern,
            "regex": regex,
            "reason": reason,
        }
        result = Admin.proven(context).post("/policy/add", rule)
        report_change(result)
        output.say(*(f"`{other}` still wins; `fb policy rm` removes it." for other in result["beaten_by"]))


for _effect in EFFECTS:
    _add_rule_command(_effect)


@app.command()
def rm(context: typer.Context, effect: Effect, capability: Capability, pattern: Pattern) -> None:
    """Remove a pattern from the rules."""
    result = Admin.proven(context).post(
        "/policy/remove", {"effect": effect, "capability": capability, "pattern": pattern}
    )
    if not result["changed"]:
        raise BrokerError(f"no rule says {effect} {capability} {pattern}; `fb policy show` lists them")
    report_change(result)


@app.command()
def show(as_json: AsJson = False) -> None:
    """Print the rules and switches."""
    settings = ask("rules")
    if as_json:
        output.print_json({name: settings[name] for name in ("version", "switches", "rules")})
    else:
        output.say(*settings["text"].removeprefix("\ufeff").expandtabs().splitlines())


@app.command()
def edit(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(help="Take the rules from this file, without an editor.")
    ] = None,
) -> None:
    """Edit the rules as YAML. If the result is not valid, the old rules stay."""
    admin = Admin()
    current = admin.get("/policy")
    if file:
        text = read_text(file)
        admin.prove_for(context)
        report_change(admin.post("/policy/text", {"text": text, "based_on": current["version"]}))
        return
    # In FB_HOME, which the rules keep agents from writing.
    descriptor, name = tempfile.mkstemp(".yaml", "rules-", Home.from_environment().run)
    os.close(descriptor)
    draft = Path(name)
    draft.write_text(current["text"], encoding="utf-8")
    try:
        text = _edit_until_valid(draft)
        if text != current["text"]:
            admin.prove_for(context)
            report_change(admin.post("/policy/text", {"text": text, "based_on": current["version"]}))
        else:
            output.say("Nothing changed.")
    except BrokerError as error:
        raise BrokerError(f"{error}; the old rules stay, and your text is in {draft}") from None
    draft.unlink()


def _edit_until_valid(draft: Path) -> str:
    from broker.policy.settings import parse

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    while True:
        # Through the shell, as git does: the variable may hold `~`, quotes and options.
        if subprocess.run(["/bin/sh", "-c", f'{editor} "$1"', "editor", draft]).returncode:
            raise BrokerError(f"the editor {editor} failed")
        text = read_text(draft)
        try:
            parse(text)
            return text
        except ValueError as error:
            problems = "; ".join(str(error).splitlines()[:10])
            if not (sys.stdin.isatty() and typer.confirm(f"{printable(problems)}\nEdit again?", True)):
                raise BrokerError(problems) from None


@app.command("test")
def check_examples(as_json: AsJson = False) -> None:
    """Check each rule against its examples."""
    results = Admin().get("/policy/test", cwd=os.getcwd())
    failed = [result for result in results if result["problem"]]
    if as_json:
        output.print_json(results)
    else:
        output.say(*(f"line {one['line']}: {one['example']}: {one['problem']}" for one in failed))
        output.say(f"{len(results) - len(failed)} of {output.counted(len(results), 'example')} hold.")
    if failed:
        raise BrokerError(f"{output.counted(len(failed), 'example')} failed")


@app.command()
def history(
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many versions to show.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show the settings' versions, each with what it changed."""
    versions = Admin().get("/policy/history", limit=limit)
    if as_json:
        output.print_json(versions)
        return
    for one in versions:
        when = f", {output.moment(one['created'])}" if one["created"] else ""
        output.say(f"Version {one['version']}{when}: {one['summary']}")
        output.say(*(f"  {line}" for line in one.get("diff", ())))


@app.command("import")
def import_file(context: typer.Context, file: Path, yes: Yes = False) -> None:
    """Take over rules from Kiro (permissions.yaml, agent JSON), Claude Code (settings) or Codex."""
    from broker.policy.importers import import_rules

    text, path = read_text(file), str(file.absolute())
    try:
        imported = import_rules(path, text, str(Path.home()))
    except ValueError as error:
        raise BrokerError(f"{file}: {error}") from None
    preview_rules(imported.rules)
    output.say(*(f"Not carried over: {skipped}" for skipped in imported.skipped))
    if imported.rules:
        output.confirm(f"Add {output.counted(len(imported.rules), 'rule')}?", yes)
        report_change(Admin.proven(context).post("/policy/import", {"path": path, "text": text}))
    else:
        output.say("It holds no rule that fb can take over.")


@app.command()
def adopt(
    context: typer.Context,
    what: Annotated[
        list[str], typer.Argument(metavar="FAMILY|FILE", help="A candidate of `fb report`, or a .yaml file.")
    ],
    yes: Yes = False,
) -> None:
    """Add the rule that `fb report` proposes for a family, or the rules of a project's .fb/policy.yaml."""
    name = " ".join(what)
    # By its ending too, or an agent could answer `adopt 'git fetch'` with a file of that name.
    if name.endswith((".yaml", ".yml")) and (" " not in name or os.path.lexists(name)):
        adopt_project_file(context, Path(name), yes)
        return
    family = Admin().get("/report/family", name=name)
    if not family["proposal"]:
        raise BrokerError(f"no rule is proposed for {name}, because {family['held_back']['because']}")
    print_family(family)
    _adopt_shown(context, name, family["proposal"]["text"], len(family["proposal"]["rules"]), yes)


def adopt_project_file(context: typer.Context, file: Path, yes: bool) -> None:
    from broker.policy.settings import parse

    text = read_text(file)  # Read once: what is shown is what is stored, whatever an agent does to the file.
    try:
        rules = parse(text).rules.rules
    except ValueError as error:
        raise BrokerError(f"{file}: {'; '.join(str(error).splitlines()[:10])}") from None
    preview_rules(rules)
    _adopt_shown(context, str(file.absolute()), text, len(rules), yes)


def _adopt_shown(context: typer.Context, source: str, text: str, rule_count: int, yes: bool) -> None:
    """Sends the text itself, so that prompts recorded meanwhile cannot change what is stored."""
    output.confirm(f"Add {output.counted(rule_count, 'rule')}, for all projects?", yes)
    report_change(Admin.proven(context).post("/policy/adopt-project", {"path": source, "text": text}))


def preview_rules(rules: "Sequence[Rule]") -> None:
    for rule in rules:
        patterns = [*rule.match, *(f"/{regex}/" for regex in rule.regex)]
        notes = "".join(
            f" ({name} {', '.join(items)})"
            for name, items in (("except", rule.exclude), ("despite", rule.despite))
            if items
        )
        output.say(f"{rule.effect} {rule.capability} {', '.join(patterns)}{notes}")
