// Where a secret may go: in words, and as a form.

import { post } from "../api.js";
import { h } from "../dom.js";
import { listed, moment, otherFields, place, plain, remaining } from "../format.js";
import { badge, chips, facts, field, formDialog, toast } from "../widgets.js";
import { SETTINGS, settingFields, words } from "./settings.js";

const SHOWN = `name kind version created problem hosts header query also_in used_by access pins inject_as
  variable project source consents expires`.split(/\s+/);
const SOON_SECONDS = 7 * 86_400;

const unique = (items) => [...new Set(items)];

/** One to a line: in a single line, the last host or the end of a name could be out of sight. */
export function hostLines(hosts) {
  const attributes = { placeholder: "api.example.com", autocapitalize: "off", spellcheck: "false" };
  return h("textarea.mono.growing", { rows: Math.max(1, hosts.length), ...attributes }, hosts.join("\n"));
}

export function destinations(secret) {
  if (secret.problem) return secret.problem;
  const places = [...listed(secret.hosts), ...listed(secret.pins).map((pin) => `$ ${pin.pattern}`)];
  const otherwise = { aws: "AWS service endpoints", token: "Nowhere yet: each use asks" }[secret.kind];
  return places.length ? chips(places) : h("span.muted", otherwise ?? "No hosts");
}

export function expiry({ expires }) {
  if (!expires) return null;
  const left = expires - Date.now() / 1000;
  if (left <= 0) return badge("expired", "deny");
  return badge(`${remaining(expires)} left`, left < SOON_SECONDS ? "ask" : "plain");
}

function carrier({ kind, hosts, header, query, also_in: others }) {
  if (query) return `The query parameter ${query}`;
  const hasHeader = header || (kind === "token" && hosts.length > 0);
  return hasHeader && `The header ${[header || "Authorization", ...listed(others)].join(" or ")}`;
}

export function bindingFacts(secret, ...more) {
  const approved = unique(
    listed(secret.consents).map((one) => `${one.command || one.variable} in ${place(one.project)}`),
  );
  return facts([
    ["Kind", secret.kind],
    ["Variable", secret.variable],
    ["Project", secret.project && place(secret.project)],
    ["Source", secret.source],
    ["Goes to", destinations(secret)],
    ["Carried in", carrier(secret)],
    ["Access", secret.access],
    ["Injected as", secret.inject_as && "A file"],
    ["Programs", unique(listed(secret.pins).map((pin) => pin.path)).join(", ")],
    ["Used by", listed(secret.used_by).join(", ")],
    ["Approved for", approved.length > 0 && approved.map((line) => h("p", line))],
    ["Expires", secret.expires && [moment(secret.expires), " ", expiry(secret)]],
    ...Object.entries(SETTINGS)
      .filter(([name]) => !SHOWN.includes(name))
      .map(([name, [label]]) => [label, secret[name] === true ? "Yes" : plain(secret[name] || "")]),
    ...otherFields(secret, [...SHOWN, ...Object.keys(SETTINGS)]),
    ...more,
  ]);
}

export function changeBinding(secret, changed) {
  const hosts = hostLines(listed(secret.hosts));
  const settings = settingFields(secret.kind, secret);
  const [unpin, forget] = [h("input", { type: "checkbox" }), h("input", { type: "checkbox" })];

  async function action() {
    const binding = {
      ...(hosts.value !== hosts.defaultValue && { hosts: words(hosts) }),
      ...settings.edited(),
      ...(unpin.checked && { pins: [] }),
      ...(forget.checked && { consents: [] }),
    };
    if (!Object.keys(binding).length) return toast("Nothing changed.");
    await post("/secrets/bind", { name: secret.name, binding });
    toast(`${secret.name} has its new binding.`);
    await changed();
  }
  formDialog(
    `Bind ${secret.name}`,
    { submit: "Save", action },
    field("Hosts it may go to", hosts, "Each can receive the value. Running commands follow at once."),
    settings.node,
    listed(secret.pins).length > 0 && h("label.check", unpin, "Unpin its commands"),
    listed(secret.consents).length > 0 && h("label.check", forget, "Take back each yes to an env file"),
  );
}
