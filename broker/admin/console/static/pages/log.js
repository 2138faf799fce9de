// The audit log's records, newest first.

import { get } from "../api.js";
import { fill, h, region } from "../dom.js";
import { day, listed, machine, moment, otherFields, plain, sentence } from "../format.js";
import { badge, button, dialog, facts, input, prose, segments, table } from "../widgets.js";

const PAGE = 50;
const MIN_SEARCH = 3;
const MAX_SUMMARY = 300;
const PHRASES = { thread: "thread start", lease: "lend", tunnel: "connect to" };
const KINDS = {
  all: ["All", []],
  traffic: ["Traffic", ["request", "tunnel", "aws call", "mint", "cancel", "postgres login"]],
  questions: ["Questions", ["prompt", "code prompt", "device prompt", "secret request"]],
  refusals: ["Refusals", ["refusal"]],
  admin: ["Admin", ["admin", "broker"]],
};

export function logPanel(text) {
  const search = input({
    type: "search",
    value: text,
    maxlength: 200,
    placeholder: "Secret, host or command",
    "aria-label": "Search the log",
    oninput,
  });
  const [list, pager, mode] = [h("div"), h("div.pager"), h("span.standing")];
  const drawList = region(list, (records, advice) =>
    records.length
      ? table("log", ["Time", "Who", "What", "Secret", "Outcome"], records.map(row))
      : h("p.blank", prose(advice)),
  );
  const drawPager = region(pager, (hasNewer, older) => [
    hasNewer && button("Newer", () => turn(earlier.slice(0, -1)), "plain", { "data-key": "newer" }),
    older && button("Older", () => turn([...earlier, older]), "plain", { "data-key": "older" }),
  ]);
  let earlier = []; // where each page that was turned to begins
  let event = [];
  let latest = 0;
  let timer;

  async function load() {
    const mine = ++latest;
    const containing = search.value.trim();
    if (containing && [...containing].length < MIN_SEARCH)
      return drawList([], `Type at least ${MIN_SEARCH} characters.`);
    const found = await get("/activity", { limit: PAGE + 1, containing, event, before: earlier.at(-1) });
    if (mine !== latest) return;
    const records = found.toReversed().slice(0, PAGE);
    drawList(records, "No record matches. In a terminal, `fb audit tail` follows the same log.");
    drawPager(earlier.length > 0, found.length > PAGE && records.at(-1).seq);
    fill(mode, earlier.length ? [h("i.dot"), "Paused"] : [h("i.dot.on"), "Live"]);
  }
  function turn(pages) {
    earlier = pages;
    return load().catch((error) => drawList([], sentence(error.message)));
  }
  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(() => turn([]), 200);
  }
  function choose(kind) {
    event = KINDS[kind][1];
    turn([]);
  }
  const labels = Object.fromEntries(Object.entries(KINDS).map(([name, [label]]) => [name, label]));
  const tools = h("div.toolbar", search, segments("Kind of record", labels, "all", choose), mode);
  return { nodes: [tools, list, pager], refresh: () => earlier.length || load() };
}

function what(record) {
  if (record.method) return `${record.method} ${record.host}${record.path}`;
  const asked = record.request;
  if (asked?.capability === "shell") return plain(asked.subject);
  const words = asked
    ? [asked.method || asked.capability, plain(asked.subject) + plain(asked.path).replace(/^(?=[^/])/, " ")]
    : [
        record.action ?? PHRASES[record.event] ?? record.event,
        record.operation,
        record.command,
        record.host ?? record.setting ?? record.slot,
      ];
  return words.map(plain).filter(Boolean).join(" ");
}

function outcome(record) {
  const answer = plain(record.answer);
  if (record.decision === "deny" || answer.startsWith("deny")) return badge("denied", "deny");
  if (record.error || record.damaged) return badge(record.damaged ? "damaged" : "failed", "deny");
  if (record.decision === "ask")
    return record.ran || answer.startsWith("allow") ? badge("approved", "allow") : badge("asked", "ask");
  const status = record.status ?? ("exit" in record ? `exit ${record.exit}` : null);
  return [
    status && badge(plain(status), record.status >= 400 ? "ask" : "plain"),
    record.scrubbed && badge("scrubbed", "ask"),
  ];
}

function who(record) {
  const actor = record.program ?? record.admin ?? (/^secret.request$/.test(record.event) ? "agent" : record.event);
  const where = [record.thread, machine(record)].filter(Boolean).map((one) => ` · ${plain(one)}`);
  return [plain(actor), h("span.muted", where)];
}

function row(record) {
  const at = new Date(record.at);
  const clock = at.toLocaleTimeString("sv");
  const whole = what(record).replace(/ {2,}/g, " ").replaceAll("\n", " ⏎ ") || "record";
  const summary = whole.length > MAX_SUMMARY ? `${whole.slice(0, MAX_SUMMARY)}…` : whole;
  return h(
    "tr",
    h("td.muted", day(at) === day(new Date()) ? clock : `${day(at)} ${clock}`),
    h("td", who(record)),
    h(
      "td",
      button(summary, () => showRecord(record), "name", { "data-key": record.seq }),
    ),
    h("td.muted", plain(listed(record.secrets))),
    h("td", outcome(record)),
  );
}

function showRecord(record) {
  const fields = otherFields({ ...record, ...record.request }, ["seq", "at", "request"]);
  dialog(
    `Record ${record.seq}`,
    facts([
      ["Time", moment(record.at / 1000)],
      ...fields.map(([name, text]) => [name, h("code.written", text)]),
    ]),
  );
}
