import { get } from "../api.js";
import { axis, columns } from "../charts.js";
import { fill, h, region } from "../dom.js";
import { ago, counted, day, link, number, sentence, sum } from "../format.js";
import { attempt, badge, button, panel, prose, segments } from "../widgets.js";
import { logPanel } from "./log.js";

export const title = "Activity";
export const purpose = "Who used which secret, where, and how it went.";

const HOUR_MS = 3_600_000;
const RANGES = {
  day: { label: "24 hours", hours: 1, steps: 24 },
  week: { label: "7 days", hours: 6, steps: 28 },
  month: { label: "30 days", hours: 24, steps: 30 },
};
// Verifying reads every record, so a longer log waits to be asked.
const MAX_VERIFIED_UNASKED = 50_000;

let range = "day";
let verdict;

export async function show({ root, actions, every, params }) {
  const [charts, chain] = [h("div.uses"), h("div.chain", { role: "status" })];
  const drawCharts = region(charts, (use, starts) => [
    usePanel(
      "Use by secret",
      use.secret,
      starts,
      "No secret was used in this time. Try `fb secret run -s NAME COMMAND`.",
    ),
    usePanel("Use by host", use.host, starts, "No host was reached through fb in this time."),
    use.waiting > 0 &&
      h(
        "p.notice.ask",
        use.problem ? sentence(use.problem) : `Still counting ${counted(use.waiting, "record")}.`,
      ),
  ]);
  const verifyButton = button("Verify", verify, "quiet");
  const log = logPanel(params.get("q") ?? "");
  let records;

  async function refreshCharts() {
    const asked = range;
    const { hours, steps } = RANGES[asked];
    const first = firstHour(hours, steps);
    const { records: total, ...use } = await get("/activity/use", { first_hour: first, hours, steps });
    records = total;
    if (asked === range)
      drawCharts(
        use,
        Array.from({ length: steps }, (_, at) => (first + at * hours) * HOUR_MS),
      );
  }
  async function verify() {
    fill(chain, badge("Verifying the chain…"));
    try {
      verdict = { ...(await get("/audit/verify")), at: Date.now() / 1000 };
    } finally {
      fill(chain, chainState(records));
    }
  }
  function choose(chosen) {
    range = chosen;
    attempt(charts, refreshCharts);
  }

  const labels = Object.fromEntries(Object.entries(RANGES).map(([name, one]) => [name, one.label]));
  fill(actions, segments("Time shown in the charts", labels, range, choose));
  fill(root, charts, panel("Audit log", [chain, verifyButton], log.nodes));
  await Promise.all([every(5, refreshCharts), every(1.5, log.refresh)]);
  fill(chain, chainState(records));
  if (records <= MAX_VERIFIED_UNASKED) attempt(verifyButton, verify);
}

/** Spans start on the local clock's midnight, as nearly as whole hours allow. The last one holds now. */
function firstHour(hours, steps) {
  const now = new Date();
  return Math.floor(now / HOUR_MS) - (now.getHours() % hours) - (steps - 1) * hours;
}

function chainState(records) {
  if (!verdict) return [badge("Chain not verified yet"), h("span.muted", counted(records, "record"))];
  if (!verdict.problem)
    return [
      badge("Chain is whole", "allow"),
      h("span.muted", `${counted(verdict.records, "record")}, ${ago(verdict.at)}`),
    ];
  return [
    badge("Chain is broken", "deny"),
    h("span", prose(`${sentence(verdict.problem)} Once you know why, run \`fb audit reset\`.`)),
  ];
}

function usePanel(heading, { top, others }, starts, advice) {
  if (!top.length) return panel(heading, null, h("p.blank", prose(advice)));
  const hour = (start) => new Date(start).toLocaleTimeString("sv", { timeStyle: "short" });
  const stamp = (start) => day(new Date(start)) + (range === "month" ? "" : `, ${hour(start)}`);
  const rows = top.map(([name, counts]) => {
    const data = counts.map((count, at) => ({
      title: `${stamp(starts[at])}: ${counted(count, "use")}`,
      parts: [count],
    }));
    const label = `${name} over time, with at most ${counted(Math.max(...counts), "use")} in one span`;
    return [
      h("a", { href: link("activity", { q: name }), title: name }, name),
      columns(label, data),
      h("span.figure", number(sum(counts))),
    ];
  });
  const foot = [h("small.muted", others > 0 && `And ${number(others)} more`), axis(stamp(starts[0]), "now")];
  return panel(heading, null, h("div.series", rows, foot));
}
