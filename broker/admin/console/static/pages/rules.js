// The rules, and their versions.

import { about, post } from "../api.js";
import { h, region } from "../dom.js";
import { listed, otherFields, plain } from "../format.js";
import { icon } from "../icons.js";
import {
  badge,
  block,
  button,
  confirm,
  field,
  formDialog,
  iconButton,
  input,
  panel,
  prose,
  select,
  toast,
  when,
} from "../widgets.js";

const EFFECTS = ["deny", "ask", "allow"];
const MAX_RULES = 100;
const FIRST_PATTERNS = 5;
const SHOWN_APART = [...EFFECTS, "match", "regex", "reason", "examples", "counterexamples"];

export function sayChange({ changed, version, beaten_by: stronger = [] }) {
  const change = changed ? `The settings are now version ${version}.` : "Nothing changed.";
  toast([change, ...stronger.map((rule) => `\`${rule}\` still wins.`)].join(" "));
}

export function rulesPanel(changed) {
  let policy;
  const save = (path, body) => post(path, body).then(sayChange).then(changed);
  const filter = input({
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter rules",
    oninput: () => draw(policy),
  });
  const list = h("div");
  const drawList = region(list, (rules, wanted) => [
    h(
      "ul.rules",
      rules.slice(0, MAX_RULES).map((rule) => ruleRow(rule, wanted, save)),
    ),
    rules.length > MAX_RULES && h("p.blank", `And ${rules.length - MAX_RULES} more; the filter finds them.`),
    !rules.length &&
      h("p.blank", prose(wanted ? "No rule matches." : "No rules. Add one, or run `fb policy import FILE`.")),
  ]);
  function draw(latest) {
    policy = latest;
    const wanted = filter.value.toLowerCase();
    drawList(
      policy.rules.filter((rule) => plain(Object.entries(rule)).toLowerCase().includes(wanted)).reverse(),
      wanted,
    );
  }
  const tools = [
    filter,
    button("Edit YAML", () => editText(policy, save)),
    button([icon("plus"), "Add rule"], () => addRule(save)),
  ];
  return { node: panel("Rules", tools, list), draw };
}

function ruleRow(rule, isFiltered, save) {
  const effect = EFFECTS.find((name) => name in rule);
  const capability = rule[effect];
  const chip = (pattern, shown = pattern) => {
    const action = () => save("/policy/remove", { effect, capability, pattern });
    const remove = () =>
      confirm(
        "Remove this pattern?",
        `No rule will say ${effect} ${capability} ${shown} any more.`,
        "Remove",
        action,
      );
    return h("code.chip", shown, iconButton("close", `Remove ${shown}`, remove));
  };
  const all = [
    ...listed(rule.match).map((one) => chip(one)),
    ...listed(rule.regex).map((one) => chip(one, `/${one}/`)),
  ];
  const rest = isFiltered ? [] : all.splice(FIRST_PATTERNS);
  const more = rest.length > 0 && button(`${rest.length} more`, unfold, "link");
  function unfold() {
    more.replaceWith(...rest);
    rest[0].lastChild.focus();
  }
  const limits = otherFields(rule, SHOWN_APART).map(([name, text]) =>
    h("p.muted", `${name}: `, h("code", text)),
  );
  const reason = rule.reason && h("p.muted", prose(rule.reason));
  return h(
    "li",
    h("div", badge(effect), h("b", capability)),
    h("div", h("span.chips", all, more), reason, limits),
  );
}

function addRule(save) {
  const [effect, capability] = [select(EFFECTS), select(about.capabilities)];
  const pattern = input({ class: "mono", required: true, placeholder: "git push *" });
  const reason = input();
  const regex = h("input", { type: "checkbox" });
  const action = () =>
    save("/policy/add", {
      effect: effect.value,
      capability: capability.value,
      pattern: pattern.value,
      regex: regex.checked,
      reason: reason.value,
    });
  formDialog(
    "Add a rule",
    { submit: "Add rule", action },
    h("div.pair", field("Effect", effect), field("Kind", capability)),
    field("Pattern", pattern),
    h("label.check", regex, "It is a regular expression for the whole text"),
    field("Reason", reason, "Optional. Shown in questions and refusals."),
  );
}

function editText({ text, version }, save) {
  const area = Object.assign(h("textarea.mono", { rows: 22, wrap: "off", spellcheck: "false" }), {
    value: text,
  });
  area.setSelectionRange(0, 0);
  const action = () => save("/policy/text", { text: area.value, based_on: version });
  formDialog(
    "Edit the rules",
    { submit: "Save", action, wide: true },
    field("YAML", area, "If it is not valid, the old rules stay."),
  );
}

export function versionList(versions) {
  const line = (text) => h({ "+": "ins", "-": "del" }[text[0]] ?? "span", text.startsWith("@@") ? "⋯" : text);
  return versions
    .toReversed()
    .map(({ version, summary, created, diff }, at) =>
      h(
        "details.version",
        { open: at === 0 && Boolean(diff) },
        h("summary", h("b", version), h("span", summary), created && when(created)),
        diff ? block(diff.slice(1).map(line)) : h("p.muted", "The rules that fb ships with."),
      ),
    );
}
