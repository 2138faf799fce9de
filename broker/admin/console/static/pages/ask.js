// One question, with the same choices as the terminal's picker.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { asker, capital, counted, folder, listed, machine, otherFields } from "../format.js";
import { attempt, badge, chips, facts, field, input, prose, segments, toast, when } from "../widgets.js";
import { actionText } from "./action.js";
import { partList } from "./decision.js";
import { holdable } from "./holding.js";

const KNOWN = `id asked program thread device user cwd waiting decision action rule reason parts tiers
  code_for`.split(/\s+/);

/** A plain yes to an env file is sealed in the bindings. The broker says so in its reason alone. */
const isLasting = (ask) => ask.lasts === true;

export function askCard(ask) {
  const tiers = listed(ask.tiers);
  const plainYes = isLasting(ask) ? "and remember" : "once";
  const first = { label: isLasting(ask) ? "this, from now on" : "once" };
  const scopes = [first, ...tiers].map((tier, at) => scopeChoice(ask, tier, at));
  const action = actionText(ask.action);
  const lasting = { hour: "For an hour", ...(ask.thread && { thread: "For this thread" }), always: "Always" };
  const duration = segments("How long", lasting, "hour");
  const code =
    ask.code_for && input({ inputmode: "numeric", pattern: "[0-9]{6}", maxlength: 6, required: true });
  const state = h("span.state");
  const allow = h("button.primary");
  const deny = h("button.plain", { type: "button", onclick: () => answer(false) }, "Deny");
  const chosenTier = () => tiers[scopes.findIndex((one) => one.control.checked) - 1];
  const { hold, isHeld } = holdable(allow, deny);

  function answer(allowed) {
    if (isHeld()) return;
    if (allowed && action.isCut()) {
      action.unfold();
      return hold();
    }
    const tier = allowed && chosenTier();
    const scope = tier && { tier: tier.label, duration: duration.querySelector(":checked").value };
    attempt(card, async () => {
      await post("/approvals/answer", {
        id: ask.id,
        allow: allowed,
        ...scope,
        ...(code && { code: code.value }),
      });
      const retry = ask.waiting ? "" : " It goes through when the agent tries again.";
      toast(allowed ? `Allowed.${retry}` : "Denied.");
    });
  }
  function showChoice() {
    duration.hidden = !chosenTier();
    fill(allow, chosenTier() || code ? "Allow" : `Allow ${plainYes}`);
  }
  function onsubmit(event) {
    event.preventDefault();
    answer(true);
  }

  const where = ask.thread ? [" in thread ", h("b", ask.thread)] : [" in ", h("b", folder(ask))];
  if (machine(ask)) where.push(" on ", h("b", machine(ask)));
  const card = h(
    "form.question",
    { tabindex: 0, "aria-label": `Question ${ask.id} from ${asker(ask)}`, onsubmit, onchange: showChoice },
    h("div.question-head", h("h2", h("b", ask.program ?? "An agent"), where, " asks to"), state),
    h("div.question-body", h("div.stack", action.nodes, explanation(ask)), choices(ask, scopes, code)),
    h("div.question-foot", h("code.muted", ask.id), h("div.actions", duration, deny, allow)),
  );
  showChoice();

  return Object.assign(card, {
    update({ waiting }) {
      ask.waiting = waiting;
      const label = waiting > 1 ? `${counted(waiting, "identical call")} waiting` : "waiting";
      fill(state, when(ask.asked), waiting ? badge(label, "ask") : badge("stopped waiting"));
    },
    hold,
    press(key) {
      const scope = tiers.length && /^[1-9]$/.test(key) && scopes[key - 1]?.control;
      if (scope) {
        scope.focus();
        scope.click();
      } else if (key !== "a" && key !== "d") return false;
      else if (!isInSight(action.box)) {
        action.box.scrollIntoView({ block: "center" });
        hold();
      } else if (key === "a") card.requestSubmit();
      else answer(false);
      return true;
    },
  });
}

function isInSight(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function explanation(ask) {
  const parts = listed(ask.parts);
  const questions = parts.length > 1 ? parts.filter((part) => part.decision === "ask") : [];
  return [
    questions.length > 0 && partList(questions),
    facts([
      ["Why", !questions.length && prose(capital(ask.reason))],
      [
        "Rule",
        ask.rule === "default"
          ? "None matches, so the default holds"
          : !questions.length && h("code", ask.rule),
      ],
      ["Folder", ask.thread && folder(ask)],
      ["Code for", ask.code_for],
      ...otherFields(ask, KNOWN),
    ]),
  ];
}

function choices(ask, scopes, code) {
  if (code) return field("MFA code", code, "Six digits, from your authenticator.");
  const only = isLasting(ask) ? "To undo a yes, change the binding." : "This can only be allowed once.";
  if (scopes.length === 1) return h("p.muted", only);
  return h("div.scopes", { role: "radiogroup", "aria-label": "Scope" }, scopes);
}

function scopeChoice(ask, tier, at) {
  const radio = h("input", { type: "radio", name: `scope-${ask.id}`, checked: at === 0 });
  const text = h("span.scope-text", h("span", capital(tier.label)), chips(listed(tier.patterns)));
  return h("label.scope", radio, text, at < 9 && h("kbd", { "aria-hidden": "true" }, at + 1));
}
