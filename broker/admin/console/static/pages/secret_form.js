// Taking a value in. It goes to the broker, and leaves the page with its dialog.

import { about, post } from "../api.js";
import { fill, h } from "../dom.js";
import { field, formDialog, input, prose, select, toast } from "../widgets.js";
import { hostLines } from "./binding.js";
import { settingFields, words } from "./settings.js";

const VALUES = {
  aws: "The JSON that `aws configure export-credentials` prints.",
  oauth: "The client secret, or JSON with `client_secret` or `refresh_token`.",
  "github-app": "The app's private key: its whole .pem file.",
  "ssh-key": "The whole private key file.",
  postgres: "A `postgresql://` URL with its password. It names the host.",
};

function base64(text) {
  return btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));
}

/** Not a password field, which would drop line ends and make the browser offer to keep the value. */
function valueField(kind) {
  const hidden = { rows: 2, required: true, autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const control = h("textarea.concealed", hidden);
  return [control, field("Value", control, valueHint(kind))];
}

const valueHint = (kind) => prose(`${VALUES[kind] ?? ""} It cannot be shown again.`);

export function secretFields({ name: fixedName, hosts: suggested = [], taken = [] }) {
  const name = input({ required: true, value: fixedName, placeholder: "GITHUB_TOKEN" });
  const kind = select(Object.keys(about.kinds), { onchange: showKind });
  const hosts = hostLines(suggested);
  let settings = settingFields(kind.value);
  const [value, valueRow] = valueField(kind.value);
  const fields = [
    !fixedName && h("div.pair", field("Name", name), field("Kind", kind)),
    valueRow,
    field("Hosts it may go to", hosts, "A well-known name brings its own."),
    settings.node,
  ];
  function showKind() {
    fill(valueRow.lastChild, valueHint(kind.value));
    const old = settings.node;
    settings = settingFields(kind.value);
    old.replaceWith(settings.node);
  }
  async function store() {
    const wanted = name.value.trim();
    if (taken.includes(wanted))
      throw new Error(`there is a secret ${wanted} already; open it to replace its value`);
    const binding = { hosts: words(hosts).length ? words(hosts) : null, ...settings.edited() };
    return post("/secrets/set", { name: wanted, kind: kind.value, binding, value: base64(value.value) });
  }
  return { fields, store };
}

export function addSecret(taken, changed) {
  const { fields, store } = secretFields({ taken });
  formDialog(
    "Add a secret",
    { submit: "Store", action: () => store().then((secret) => stored(secret, changed)) },
    fields,
  );
}

export function replaceValue({ name, kind }, changed) {
  const [value, valueRow] = valueField(kind ?? "token");
  const action = async () =>
    stored(await post("/secrets/set", { name, value: base64(value.value) }), changed);
  const effect = h("p.muted", "Running commands use the new value at once. The binding stays.");
  formDialog(`Replace ${name}`, { submit: "Replace", action }, effect, valueRow);
}

function stored(secret, changed) {
  toast(`Stored ${secret.name}, version ${secret.version}.`);
  return changed();
}
