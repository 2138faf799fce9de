// The parts that the pages share.

import { Ended } from "./api.js";
import { fill, h } from "./dom.js";
import { ago, moment, sentence } from "./format.js";
import { icon } from "./icons.js";

const TOAST_MS = 6000;
const TONES = ["allow", "ask", "deny"];

/** fb's own words, in which backticks mark a command. */
export const prose = (text) => text.split("`").map((piece, at) => (at % 2 ? h("code", piece) : piece));

export function toast(text, tone = "plain") {
  const shown = h(`p.toast.${tone}`, prose(text));
  document.querySelector(".toasts")?.replaceChildren(shown);
  setTimeout(() => shown.remove(), TOAST_MS);
}

/** Run a person's action once, however often they press, and say so if it fails. */
export async function attempt(node, action, report = (text) => toast(text, "deny")) {
  if (node.ariaBusy === "true") return;
  node.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    if (!(error instanceof Ended)) report(sentence(error.message));
  } finally {
    node.ariaBusy = null;
  }
}

export function button(label, action, look = "plain", attributes = {}) {
  const onclick = () => attempt(node, action);
  const node = h(`button.${look}`, { type: "button", onclick, ...attributes }, label);
  return node;
}

export const iconButton = (name, label, action, key) =>
  button(icon(name), action, "icon", { "aria-label": label, title: label, "data-key": key });

export const badge = (text, tone = text) => h(`span.badge.${TONES.includes(tone) ? tone : "plain"}`, text);
export const chips = (items) =>
  h(
    "span.chips",
    items.map((item) => h("code.chip", item)),
  );
export const when = (seconds) => h("time", { title: moment(seconds) }, ago(seconds));
export const block = (...text) => h("pre.block", { tabindex: 0 }, text);

export function command(text) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  return h("div.command", h("code", text), iconButton("copy", `Copy ${text}`, copy));
}

export const empty = (name, title, advice, next) =>
  h("div.empty", icon(name), h("h2", title), h("p.muted", prose(advice)), next && command(next));

export const panel = (title, tools, ...content) =>
  h("section.panel", h("div.panel-head", h("h2", title), tools && h("div.actions", tools)), content);

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(([, value]) => value).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

/** On a phone the rows fold, and `name` says how. */
export const table = (name, columns, rows) =>
  h(
    `table.${name}`,
    h(
      "thead",
      h(
        "tr",
        columns.map((title) => h("th", { scope: "col" }, title)),
      ),
    ),
    h("tbody", rows),
  );

export const field = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && h("small.muted", hint));

export const input = (attributes = {}) =>
  h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

export const select = (options, attributes = {}) =>
  h(
    "select",
    attributes,
    options.map((one) => h("option", one)),
  );

/** Radio buttons that look like one control. `options` maps each value to its label. */
export function segments(label, options, chosen, onchange = () => {}) {
  const name = crypto.randomUUID();
  const choices = Object.entries(options).map(([value, text]) =>
    h("label", h("input", { type: "radio", name, value, checked: value === chosen }), h("span", text)),
  );
  const changed = (event) => onchange(event.target.value);
  return h("div.segments", { role: "radiogroup", "aria-label": label, onchange: changed }, choices);
}

/** If the action fails, the reason appears in the form and what was typed stays. */
export function form({ submit, look = "primary", action, cancel, problem }, ...content) {
  const trouble = h("p.notice.deny", { role: "alert" }, problem && prose(sentence(problem)));
  const onsubmit = (event) => {
    event.preventDefault();
    fill(trouble);
    attempt(node, action, (text) => fill(trouble, prose(text)));
  };
  const buttons = h("div.actions", cancel && button("Cancel", cancel), h(`button.${look}`, submit));
  const node = h("form.stack", { onsubmit }, content, trouble, buttons);
  return node;
}

export function dialog(title, content, look = "plain") {
  const head = h(
    "div.dialog-head",
    h("h2", title),
    iconButton("close", "Close", () => node.close()),
  );
  const node = h(`dialog.${look}`, { "aria-label": title, onclose: () => node.remove() }, head, content);
  document.body.append(node);
  node.showModal();
  node.querySelector("input, textarea")?.focus();
  return node;
}

export function formDialog(title, { action, wide, ...options }, ...content) {
  const finish = async () => {
    await action();
    node.close();
  };
  const inner = form({ ...options, action: finish, cancel: () => node.close() }, content);
  const node = dialog(title, inner, wide ? "wide" : "plain");
}

export function confirm(question, effect, submit, action) {
  formDialog(question, { submit, look: "danger", action }, h("p.muted", prose(effect)));
}
