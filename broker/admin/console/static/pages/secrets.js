import { get, post } from "../api.js";
import { fill, h, region } from "../dom.js";
import { ago, link, listed, moment, place, plain, span } from "../format.js";
import { icon } from "../icons.js";
import { onQueue } from "../queue.js";
import { badge, button, confirm, dialog, empty, input, table, toast } from "../widgets.js";
import { bindingFacts, changeBinding, destinations, expiry } from "./binding.js";
import { holdMoved } from "./holding.js";
import { keysPanel } from "./keys.js";
import { drawRequests } from "./requests.js";
import { addSecret, replaceValue } from "./secret_form.js";

export const title = "Secrets";
export const purpose = "Values go in, and never come out.";

const MAX_ROWS = 200;
const FILTER_FROM = 10;

export async function show({ root, actions, signal, every }) {
  let secrets = [];
  let uses = {};
  const filter = input({
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter secrets",
    hidden: true,
    oninput: draw,
  });
  const [requests, list] = [h("div.requests"), h("div")];
  const drawList = region(list, (rows, total) => (total ? secretTable(rows, refresh) : nothing()));
  const keys = keysPanel();

  function draw() {
    const wanted = filter.value.toLowerCase();
    const found = secrets.filter((one) =>
      plain([one.name, one.kind, one.hosts, one.project]).toLowerCase().includes(wanted),
    );
    filter.hidden = secrets.length < FILTER_FROM && !wanted;
    drawList(
      found.map((secret) => [secret, lastUse(uses, secret.name)]),
      secrets.length,
    );
  }
  async function refresh() {
    [secrets, uses] = await Promise.all([get("/secrets"), get("/activity/last-use"), keys.refresh()]);
    draw();
  }

  const add = () =>
    addSecret(
      secrets.map((one) => one.name),
      refresh,
    );
  fill(actions, filter, button([icon("plus"), "Add secret"], add, "primary"));
  fill(root, requests, list, keys.node);
  onQueue(() => holdMoved(root, () => drawRequests(requests, refresh)), signal);
  await every(5, refresh);
}

const nothing = () =>
  empty(
    "secrets",
    "No secrets yet",
    "Add one here, or bring in a project's `.env` file:",
    "fb secret import .env",
  );

function lastUse({ secrets, waiting }, name) {
  if (Object.hasOwn(secrets, name)) return ago(secrets[name] / 1000);
  return waiting ? "counting…" : "never";
}

const firstFew = (names) => names.slice(0, 2).join(", ") + (names.length > 2 ? ` +${names.length - 2}` : "");

function secretTable(found, changed) {
  const rows = found.slice(0, MAX_ROWS).map(([secret, used]) =>
    h(
      "tr",
      h(
        "td",
        button(secret.name, () => showSecret(secret, used, changed), "name", { "data-key": secret.name }),
        secret.project && h("small.muted", place(secret.project)),
      ),
      h("td", secret.problem ? badge("damaged", "deny") : badge(secret.kind), expiry(secret)),
      h("td", destinations(secret)),
      h("td.muted", firstFew(listed(secret.used_by))),
      h("td.muted", { "data-label": "Age" }, secret.created ? span(secret.created) : ""),
      h("td.muted", { "data-label": "Last use" }, used),
    ),
  );
  const left = found.length > MAX_ROWS ? `And ${found.length - MAX_ROWS} more; the filter finds them.` : "";
  const note = found.length ? left : "No secret matches.";
  const columns = ["Name", "Kind", "Goes to", "Used by", "Age", "Last use"];
  return h("div.panel", table("secrets", columns, rows), note && h("p.blank", note));
}

async function showSecret(secret, used, changed) {
  const { name } = secret;
  const versions = secret.problem ? [] : await get("/secrets/history", { name });
  const done = () => {
    shown.close();
    return changed();
  };
  const change = (path, body, said) => async () => {
    await post(path, { name, ...body });
    toast(said);
    await done();
  };
  const remove = () => {
    const effect = "All its versions go, and running commands lose it. It stays valid where it was issued.";
    confirm(`Remove ${name}?`, effect, "Remove", change("/secrets/remove", {}, `Removed ${name}.`));
  };
  const rollBack = (version) => {
    const action = change(
      "/secrets/rollback",
      { version },
      `${name} has the value of version ${version} again.`,
    );
    confirm(
      `Go back to version ${version}?`,
      "That value becomes the newest version, under today's binding.",
      "Roll back",
      action,
    );
  };
  const history = versions
    .toReversed()
    .map(({ version, created, current }) =>
      h(
        "li",
        h("b", `Version ${version}`),
        h("span.muted", moment(created)),
        current ? badge("current", "allow") : button("Roll back", () => rollBack(version), "quiet"),
      ),
    );
  const activity = h(
    "a",
    { href: link("activity", { q: name }), onclick: () => shown.close() },
    "See its activity",
  );
  const binding = bindingFacts(secret, ["Last use", [used, " · ", activity]]);
  const buttons = [
    button("Remove…", remove),
    !secret.problem && button("Change binding…", () => changeBinding(secret, done)),
    button("Replace value…", () => replaceValue(secret, done), "primary"),
  ];
  const shown = dialog(
    name,
    h("div.stack", binding, h("h3", "History"), h("ul.rows", history), h("div.actions", buttons)),
  );
}
