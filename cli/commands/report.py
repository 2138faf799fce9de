"""fb report"""

import shlex
import shutil
import sys
import textwrap
from typing import Annotated, Any

import typer

from broker.errors import BrokerError
from cli import output
from cli.admin import Admin
from cli.asking import put_lines
from cli.output import AsJson, counted

app = typer.Typer(name="report")

_TOP_FAMILIES, _TOP_CANDIDATES = 25, 5
_MAX_WIDTH = 100
_LABEL_WIDTH = 11


@app.callback(invoke_without_command=True)
def report(
    context: typer.Context,
    everything: Annotated[bool, typer.Option("--all", help="List every family and candidate.")] = False,
    iam: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Draft an IAM policy from what this aws secret has done."),
    ] = None,
    profile: Annotated[str | None, typer.Option(metavar="P", help="With --iam: only this profile.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what you were asked about, and which rules would save the most prompts. Changes nothing."""
    if context.invoked_subcommand:
        return
    if iam:
        _print_iam_policy(iam, profile, as_json)
        return
    if profile:
        raise BrokerError("--profile goes with --iam NAME")
    found = Admin().get("/report")
    if as_json:
        output.print_json(found)
    elif not found["families"]:
        output.say("No prompts are recorded yet. `fb hook install AGENT` lets fb see an agent's.")
    else:
        _print_totals(found)
        _print_families(found["families"], None if everything else _TOP_FAMILIES)
        _print_candidates(found, None if everything else _TOP_CANDIDATES)


@app.command()
def show(
    family: Annotated[list[str], typer.Argument(metavar="FAMILY", help="As `fb report` names it.")],
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many prompts to list.")] = 30,
    as_json: AsJson = False,
) -> None:
    """List a family's latest prompts, with its proposal or why it has none."""
    found = Admin().get("/report/family", name=" ".join(family), limit=limit)
    if as_json:
        output.print_json(found)
        return
    print_family(found)
    output.say("")
    rows = ((output.moment(one["at"] / 1000), one["outcome"], one["action"]) for one in found["prompts"])
    output.table(("WHEN", "OUTCOME", "ACTION"), rows)
    if earlier := found["count"] - len(found["prompts"]):
        output.say(f"And {earlier:,} earlier; --limit lists more.")


def print_family(family: dict[str, Any]) -> None:
    _paragraph(f"{family['name']}: {counted(family['count'], 'prompt')}, {_percent(family)} approved")
    proposal = family["proposal"]
    if not proposal:
        _paragraph(f"It is held back because {family['held_back']['because']}.", "No rule")
        return
    for number, line in enumerate(proposal["text"].splitlines()[1:]):  # never wrapped: it is the exact rule
        output.say(_margin("" if number else "Rule") + line)
    _paragraph(proposal["caution"], "Caution")
    for label, texts in (("Warning", proposal["warnings"]), ("Note", proposal["notes"])):
        for text in texts:
            _paragraph(text, label)
    if family["covered"]:
        _paragraph("Your rules already cover it.", "Today")
        return
    _paragraph(f"Your rules cover {family['covered_today'] or 'none'} of its prompts.", "Today")
    _paragraph(f"It {_effects(proposal['replay'])}.", "Replay")


def _print_iam_policy(name: str, profile: str | None, as_json: bool) -> None:
    """The policy alone goes to stdout, so that it can be saved."""
    found = Admin().get("/report/iam", name=name, profile=profile)
    if not (found["calls"] or as_json):
        which = f"profile {profile} of {name}" if profile else name
        raise BrokerError(f"the audit log has no call that succeeded with {which}")
    output.print_json(found if as_json else found["policy"])
    if as_json:
        return
    notes = {
        "Unsure of the IAM action for": found["unsure"],
        "Left out, since they never succeeded": found["failed"],
        "Called with a key from STS or S3 Express, so perhaps as another role": found["with_captured_keys"],
        "Several profiles are pooled, and --profile picks one": found["profiles"][1:] and found["profiles"],
    }
    put_lines(
        f"A draft from {counted(found['calls'], 'call')}. It lacks indirect needs, such as iam:PassRole.",
        *(f"{label}: {', '.join(names)}" for label, names in notes.items() if names),
    )


def _print_totals(found: dict[str, Any]) -> None:
    totals, days = found["totals"], found["days"]
    output.say(f"{counted(totals['count'], 'prompt')}, {days[0]['day']} to {days[-1]['day']}")
    output.facts(
        {
            "  Approved": f"{totals['approved']:,} ({_percent(totals)})",
            "  Not run or denied": f"{totals['not_run']:,}",
            "  Covered by today's rules": f"{totals['covered_today']:,}",
            "  Refused without a prompt": f"{totals['refusals']:,}",
            "  Unreadable records": totals["unreadable"] or None,
        }
    )


def _print_families(families: list[dict[str, Any]], limit: int | None) -> None:
    numbers = {"COUNT": "count", "APPROVED": "approved", "NOT RUN": "not_run"}
    rows = (
        (
            family["name"],
            *(f"{family[key]:{len(title)},}" for title, key in numbers.items()),
            f"{_percent(family):>4}",
            _standing(family),
        )
        for family in families[:limit]
    )
    output.say("")
    output.table(("FAMILY", *numbers, "RATE", "CANDIDATE"), rows)
    _say_left_out(families, limit)


def _print_candidates(found: dict[str, Any], limit: int | None) -> None:
    families = {family["name"]: family for family in found["families"]}
    candidates = [families[name] for name in found["candidates"]]
    output.say("")
    if not candidates:
        _paragraph("No candidates: no family is frequent, consistently approved and low in risk.")
        return
    output.say("Top candidates")
    for family in candidates[:limit]:
        output.say("")
        print_family(family)
        if not family["covered"]:
            output.say(f"{_margin('Adopt')}fb policy adopt {shlex.quote(family['name'])}")
    output.say("")
    _say_left_out(candidates, limit)
    _paragraph(f"Adopting every candidate {_effects(found['replay'])}.")
    output.say("Nothing was changed. `fb report show FAMILY` lists a family's prompts.")


def _standing(family: dict[str, Any]) -> str:
    if family["covered"]:
        return "covered"
    return "yes" if family["candidate"] else f"no: {family['held_back']['label']}"


def _effects(replay: dict[str, int]) -> str:
    not_run = f" ({replay['not_run_let_through']:,} not run)" if replay["not_run_let_through"] else ""
    saved, refused = (
        counted(replay["prompts_saved"], "prompt"),
        counted(replay["refusals_let_through"], "refusal"),
    )
    return f"would have saved {saved}{not_run} and let {refused} through"


def _percent(tally: dict[str, Any]) -> str:
    return f"{100 * tally['approved'] // tally['count']}%"  # rounded down: 100% means every one


def _say_left_out(items: list[Any], limit: int | None) -> None:
    if limit and len(items) > limit:
        output.say(f"And {len(items) - limit:,} more; --all lists them.")


def _margin(label: str) -> str:
    return f"  {label}".ljust(_LABEL_WIDTH)


def _paragraph(text: str, label: str = "") -> None:
    first = _margin(label) if label else ""
    width = min(shutil.get_terminal_size().columns, _MAX_WIDTH) if sys.stdout.isatty() else sys.maxsize
    wrapper = textwrap.TextWrapper(width, first, " " * len(first), break_on_hyphens=False)
    output.say(*wrapper.wrap(text))
