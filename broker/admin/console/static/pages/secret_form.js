// Taking a value in. It goes to the broker, and leaves the page with its dialog.

import { about, post } from "../api.js";
import { h } from "../dom.js";
import { field, formDialog, input, select, toast } from "../widgets.js";

const words = (control) => control.value.split(/[\s,]+/).filter(Boolean);

function base64(text) {
  return btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));
}

/** Not a password field, which would drop line ends and make the browser offer to keep the value. */
function valueField() {
  const hidden = { rows: 2, required: true, autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const control = h("textarea.concealed", hidden);
  return [control, field("Value", control, "It cannot be shown again. For aws, paste the exported JSON.")];
}

export function secretFields({ name: fixedName, hosts: suggested = [], taken = [] }) {
  const name = input({ required: true, value: fixedName, placeholder: "GITHUB_TOKEN" });
  const kind = select(about.kinds);
  const hosts = input({ value: suggested.join(", "), placeholder: "api.example.com" });
  const header = input({ placeholder: "Authorization" });
  const [value, valueRow] = valueField();
  const fields = [
    !fixedName && h("div.pair", field("Name", name), field("Kind", kind)),
    valueRow,
    h(
      "div.pair",
      field("Hosts it may go to", hosts, "A well-known name brings its own."),
      field("Header", header),
    ),
  ];
  async function store() {
    const wanted = name.value.trim();
    if (taken.includes(wanted))
      throw new Error(`there is a secret ${wanted} already; open it to replace its value`);
    const binding = { hosts: words(hosts).length ? words(hosts) : null, header: header.value.trim() || null };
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

export function replaceValue({ name }, changed) {
  const [value, valueRow] = valueField();
  const action = async () =>
    stored(await post("/secrets/set", { name, value: base64(value.value) }), changed);
  const effect = h("p.muted", "Running commands use the new value at once. The binding stays.");
  formDialog(`Replace ${name}`, { submit: "Replace", action }, effect, valueRow);
}

function stored(secret, changed) {
  toast(`Stored ${secret.name}, version ${secret.version}.`);
  return changed();
}
