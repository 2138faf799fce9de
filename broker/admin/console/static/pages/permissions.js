import { about, get, post } from "../api.js";
import { fill, h, region } from "../dom.js";
import { capital, place, sentence } from "../format.js";
import { attempt, badge, field, input, panel, prose, select } from "../widgets.js";
import { partList } from "./decision.js";
import { rulesPanel, sayChange, versionList } from "./rules.js";

export const title = "Permissions";
export const purpose = "Deny beats ask beats allow. Running threads keep their version until reloaded.";

const SWITCHES = {
  "safe-commands": ["Safe commands", "Those that provably only read."],
  "all-commands": ["All commands", "Every command that fb understands.", "safe-commands"],
  "delete-files": ["Delete files", "Inside the workspace."],
  notebooks: ["Edit notebooks", "Inside the workspace."],
  browser: ["Use the browser", "Fetch pages and search."],
  mcp: ["Use MCP tools", "Of any connected server."],
  "trust-all": ["Trust all tools in threads", "Denies, and questions about secrets and hosts, stay."],
  notifications: ["Desktop notifications", "One for each question, console or not."],
};

export async function show({ root, every }) {
  const [switches, versions] = [h("div.switches"), h("div")];
  const drawSwitches = region(switches, (states) =>
    [...new Set([...Object.keys(SWITCHES), ...Object.keys(states)])].map((name) =>
      switchRow(name, states, refresh),
    ),
  );
  const rules = rulesPanel(refresh);
  const trial = trialPanel();
  let version;

  async function refresh() {
    const policy = await get("/policy");
    if (policy.version === version) return;
    const history = await get("/policy/history");
    version = policy.version;
    drawSwitches(policy.switches);
    rules.draw(policy);
    fill(versions, versionList(history));
    await trial.run();
  }
  const side = h("div.page", panel("Auto-approve", null, switches), panel("Versions", null, versions));
  fill(root, h("div.permissions", side, h("div.page", trial.node, rules.node)));
  await every(5, refresh);
}

function switchRow(name, states, changed) {
  const [label, hint, parent] = SWITCHES[name] ?? [capital(name)];
  const isLocked = Boolean(parent) && !states[parent];
  function onclick(event) {
    event.preventDefault(); // It moves when the broker has stored the change.
    attempt(box, () => post("/policy/switch", { name, on: !states[name] }).then(sayChange).then(changed));
  }
  const box = h("input", {
    type: "checkbox",
    role: "switch",
    checked: states[name],
    disabled: isLocked,
    "data-key": name,
    onclick,
  });
  const words = h(
    "span",
    h("b", label),
    h("small.muted", isLocked ? `Unlocks with ${SWITCHES[parent][0]}.` : hint),
  );
  return h(parent ? "label.switch.nested" : "label.switch", words, box);
}

function trialPanel() {
  const text = input({ class: "mono", placeholder: "git push --force origin main" });
  const capability = select(about.capabilities);
  const folder = input({ class: "mono", value: place(about.cwd) });
  const result = h("div.verdict", { role: "status" });
  let latest = 0;
  let timer;

  async function run() {
    const turn = ++latest;
    const trial = {
      capability: capability.value,
      text: text.value,
      cwd: folder.value.replace(/^~(?=\/|$)/, () => about.home),
    };
    const shown = text.value.trim()
      ? await post("/policy/check", trial).then(verdict, (error) =>
          h("p.notice.deny", sentence(error.message)),
        )
      : h("p.muted", "See what fb would decide outside a thread, and by which rule. Nothing runs.");
    if (turn === latest) fill(result, shown);
  }
  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(run, 200);
  }
  const fields = [
    field("Command", text),
    h("div.pair", field("In folder", folder), field("Kind", capability)),
  ];
  return { node: panel("Try a command", null, h("div.padded.stack", { oninput }, fields, result)), run };
}

const verdict = (decision) => [
  h("p.outcome", badge(decision.decision), h("span", prose(sentence(decision.reason)))),
  decision.parts.length > 1 ? partList(decision.parts) : h("p.muted", "Rule: ", h("code", decision.rule)),
];
