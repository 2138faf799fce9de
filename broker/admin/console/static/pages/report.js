import { get, post } from "../api.js";
import { axis, bar, columns, legend } from "../charts.js";
import { fill, h } from "../dom.js";
import { capital, counted, day, moment, number, sentence } from "../format.js";
import {
  attempt,
  badge,
  block,
  button,
  dialog,
  empty,
  facts,
  formDialog,
  panel,
  prose,
  table,
  when,
} from "../widgets.js";
import { sayChange } from "./rules.js";

export const title = "Report";
export const purpose = "What you were asked about, and which rules would save the most prompts.";

const DAY_MS = 86_400_000;
const [MIN_DAYS, MAX_DAYS] = [14, 90];
const FIRST_FAMILIES = 12;
const EVIDENCE = 30;

export async function show({ root, actions, signal }) {
  let drawn;

  /** The broker's last report. Resolves to whether the prompts and rules are still those that it read. */
  async function draw() {
    const { report: found, at, is_current: isCurrent } = await get("/report/kept");
    if (JSON.stringify(found) !== drawn) fill(root, found ? report(found, refreshBehind) : firstReplay());
    drawn = JSON.stringify(found);
    fill(actions, found && h("span.standing", "Worked out ", when(at)), button("Refresh", refresh));
    return isCurrent;
  }
  async function replay() {
    fill(actions, h("span.standing", { role: "status" }, "Replaying the history…"));
    try {
      await post("/report/replay");
    } catch (error) {
      fill(actions, button("Refresh", refresh));
      throw error;
    }
    return signal.aborted || draw();
  }
  // The first may have joined a replay that began before the latest change.
  const refresh = async () => (await replay()) || replay();
  const refreshBehind = () => void attempt(actions, refresh);

  if (await draw()) return;
  if (drawn === "null") await replay();
  else refreshBehind();
}

const firstReplay = () => h("p.blank", "Replaying every prompt. With a long history, this takes a while.");

const percent = (tally) => `${Math.floor((100 * tally.approved) / tally.count)}%`; // 100% means every one

function report(found, changed) {
  if (!found.families.length) {
    const advice = "Once fb has seen some prompts, it groups them and proposes rules. Let it see an agent's:";
    return empty("report", "No prompts yet", advice, "fb hook install claude");
  }
  const { totals } = found;
  const stats = [
    ["Prompts", number(totals.count)],
    ["Approved", percent(totals)],
    ["Covered by rules", number(totals.covered_today)],
    ["Proposals would save", number(found.replay.prompts_saved)],
  ];
  const proposed = found.candidates.map((name) => found.families.find((family) => family.name === name));
  const proposals = proposed.length
    ? h(
        "ul.proposals",
        proposed.map((family) => proposal(family, changed)),
      )
    : h("p.blank", "No family is frequent, consistently approved and low in risk yet.");
  return [
    h(
      "dl.stats",
      stats.map(([name, figure]) => h("div", h("dt", name), h("dd", figure))),
    ),
    totals.unreadable > 0 && h("p.notice.ask", `${counted(totals.unreadable, "record")} could not be read.`),
    h(
      "div.report",
      h("div.page", daysPanel(found.days), familiesPanel(found.families)),
      panel("Proposals", null, proposals),
    ),
  ];
}

function daysPanel(days) {
  const byTime = new Map(days.map((one) => [Date.parse(one.day), one]));
  const [first, last] = [days[0], days.at(-1)].map((one) => Date.parse(one.day));
  const length = Math.min(MAX_DAYS, Math.max(MIN_DAYS, (last - first) / DAY_MS + 1));
  const data = Array.from({ length }, (_, at) => {
    const time = last - (length - 1 - at) * DAY_MS;
    const { count = 0, approved = 0 } = byTime.get(time) ?? {};
    const name = day(new Date(time), "UTC");
    return {
      name,
      count,
      title: `${name}: ${counted(count, "prompt")}, ${number(approved)} approved`,
      parts: [approved, count - approved],
    };
  });
  const most = Math.max(...data.map((one) => one.count));
  const chart = columns(
    data
      .filter((one) => one.count)
      .map((one) => one.title)
      .join("; "),
    data,
  );
  const labels = axis(data[0].name, data[length >> 1].name, data.at(-1).name);
  return panel(
    "Prompts per day",
    legend("Approved", "Not run"),
    h("div.padded.days", h("small.muted", number(most)), chart, labels),
  );
}

function familiesPanel(families) {
  const most = Math.max(...families.map((family) => family.count));
  const row = (family) => [
    button(family.name, () => showEvidence(family), "name", { title: family.name }),
    bar([family.approved, family.not_run], most),
    h("span.figure", number(family.count)),
    h("small.muted", family.covered ? "covered" : (family.held_back?.label ?? "proposed")),
  ];
  const chart = h("div.families", families.slice(0, FIRST_FAMILIES).map(row));
  const showAll = () => {
    fill(chart, families.map(row));
    more.remove();
  };
  const more =
    families.length > FIRST_FAMILIES && button(`Show all ${number(families.length)}`, showAll, "quiet");
  return panel("Families", more, chart);
}

function replayed({ prompts_saved: saved, not_run_let_through: notRun, refusals_let_through: refusals }) {
  const ofThem = notRun ? ` (${number(notRun)} not run)` : "";
  return `Would have saved ${counted(saved, "prompt")}${ofThem} and let ${counted(refusals, "refusal")} through.`;
}

function proposalDetails(family) {
  const { text, caution, warnings, notes, replay } = family.proposal;
  return [
    block(text.trimEnd().split("\n").slice(1).join("\n")),
    facts([
      ["Evidence", `${counted(family.count, "prompt")}, ${percent(family)} approved.`],
      ["Replay", !family.covered && replayed(replay)],
      ["Caution", prose(caution)],
      ...warnings.map((warning) => ["Warning", prose(warning)]),
      ...notes.map((note) => ["Note", prose(note)]),
    ]),
  ];
}

function proposal(family, changed) {
  const adopt = () => {
    // The text itself is sent, so that prompts recorded meanwhile cannot change what is stored.
    const action = async () => {
      sayChange(await post("/policy/adopt-project", { path: family.name, text: family.proposal.text }));
      changed();
    };
    formDialog(
      `Adopt the rule for ${family.name}?`,
      { submit: "Adopt for all projects", action },
      proposalDetails(family),
    );
  };
  const tools = [
    button("Prompts", () => showEvidence(family), "quiet"),
    family.covered ? badge("covered", "allow") : button("Adopt…", adopt),
  ];
  return h(
    "li.stack",
    h("div.byline", h("h3", family.name), h("div.actions", tools)),
    !family.covered && proposalDetails(family),
  );
}

async function showEvidence({ name, held_back: heldBack }) {
  const list = h("div", h("p.muted", "Finding its prompts…"));
  dialog(
    name,
    h(
      "div.stack",
      heldBack && h("p.notice.ask", prose(sentence(`no rule is proposed, because ${heldBack.because}`))),
      list,
    ),
    "wide",
  );
  const { prompts, count } = await get("/report/family", { name, limit: EVIDENCE }).catch((error) => {
    fill(list, h("p.notice.deny", sentence(error.message)));
    throw error;
  });
  const rows = prompts
    .toReversed()
    .map(({ at, outcome, action }) =>
      h(
        "tr",
        h("td.muted", moment(at / 1000)),
        h("td", h("code", action)),
        h("td", badge(capital(outcome), { approved: "allow", denied: "deny" }[outcome])),
      ),
    );
  fill(
    list,
    table("evidence", ["When", "Action", "Outcome"], rows),
    count > rows.length && h("p.blank", `And ${number(count - rows.length)} earlier.`),
  );
}
