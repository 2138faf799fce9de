// The parts of a binding besides its hosts, as fields. The broker says which ones a kind has, and checks them.

import { about } from "../api.js";
import { h } from "../dom.js";
import { listed, moment } from "../format.js";
import { field, input, select } from "../widgets.js";

export const words = (control) => control.value.split(/[\s,]+/).filter(Boolean);

const line = (read) => (value, placeholder) => [input({ value: listed(value).join(", "), placeholder }), read];
const text = line((control) => control.value.trim());
const list = line(words);
const count = (value) => [input({ type: "number", min: 1, value }), (control) => Number(control.value)];
const tick = (checked) => [h("input", { type: "checkbox", checked }), (control) => control.checked];
const choice = (value, options) => [
  Object.assign(select(options), { value: value ?? options[0] }),
  (control) => control.value,
];
const lines = (value, placeholder) => [
  h("textarea.mono.growing", { placeholder, spellcheck: "false" }, listed(value).join("\n")),
  (control) => control.value.split(/\s*\n\s*/).filter(Boolean),
];
const time = (seconds) => [
  input({ type: "datetime-local", value: seconds && moment(seconds).slice(0, 16).replace(" ", "T") }),
  (control) => (control.value ? Date.parse(control.value) / 1000 : 0),
];

export const SETTINGS = {
  header: ["Header", text, "Authorization"],
  query: ["Or query parameter", text],
  access: ["Access", choice, ["full", "ask-writes", "read-only"]],
  host_keys: ["Host keys", lines, "HOST:PORT TYPE BASE64"],
  signs_commits: ["Signs commits", tick],
  token_url: ["Token URL", text],
  client_id: ["Client ID", text],
  scopes: ["Scopes", list],
  app_id: ["App ID", text],
  installation: ["Installation", count],
  repositories: ["Repositories", list, "OWNER/NAME"],
  permissions: ["Permissions", list, "contents=read"],
  api_url: ["API URL", text],
  used_by: ["Used by", list, "gh, git"],
  rate: ["Rate limit", text, "100/minute"],
  expires: ["Expires", time],
};
const OF_EVERY_KIND = ["used_by", "rate", "expires"];

/** `edited` gives only what was changed, as `fb secret bind` sends only its options. */
export function settingFields(kind, secret = {}) {
  const applies = (name) =>
    ({ access: kind === "aws", header: kind !== "aws", query: kind !== "aws" })[name] !== false &&
    [...(about.kinds[kind] ?? []), ...OF_EVERY_KIND].includes(name);
  const rows = Object.entries(SETTINGS)
    .filter(([name]) => applies(name))
    .map(([name, [label, make, hint]]) => {
      const [control, read] = make(secret[name], hint);
      const node = make === tick ? h("label.check", control, label) : field(label, control);
      return { name, node, read: () => read(control), first: JSON.stringify(read(control)) };
    });
  function edited() {
    const names = rows.filter((row) => JSON.stringify(row.read()) !== row.first).map((row) => row.name);
    // Naming one place drops the other, which the form still shows.
    if (names.includes("header") || names.includes("query")) names.push("header", "query");
    const sent = rows.filter((row) => names.includes(row.name));
    return Object.fromEntries(sent.map((row) => [row.name, row.read()]));
  }
  const nodes = rows.map((row) => row.node);
  return { node: h("div.settings", nodes), edited };
}
