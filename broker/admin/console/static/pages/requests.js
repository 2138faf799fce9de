// Secrets that agents have asked for.

import { get, post } from "../api.js";
import { h, reconcile } from "../dom.js";
import { asker } from "../format.js";
import { icon } from "../icons.js";
import { queue, refreshRequests } from "../queue.js";
import { button, formDialog, toast } from "../widgets.js";
import { bindingFacts } from "./binding.js";
import { holdable } from "./holding.js";
import { secretFields } from "./secret_form.js";

export function drawRequests(list, changed = () => {}) {
  reconcile(list, queue.requests, (request) => requestRow(request, changed));
}

function requestRow(request, changed) {
  const answer = async (grant) => {
    await post("/threads/requests/answer", null, { request_id: request.id, grant });
    toast(grant ? `${request.name} is ready for the agent.` : "Refused.");
    await Promise.all([refreshRequests(), changed()]);
  };
  const refuse = button("Refuse", () => isHeld() || answer(false));
  const { hold, isHeld } = holdable(refuse);
  const row = h(
    "div.request",
    icon("secrets"),
    h("div", h("p", `${asker(request)} asks for `, h("b", request.name)), h("p.muted", request.why)),
    h(
      "div.actions",
      refuse,
      button("Fulfil…", () => fulfil(request, answer), "primary"),
    ),
  );
  return Object.assign(row, { hold, update: (latest) => (request = latest) });
}

async function fulfil(request, answer) {
  const reason = h("p.muted", `${asker(request)} says: ${request.why}`);
  const stored = (await get("/secrets")).find((one) => one.name === request.name);
  if (stored) {
    const effect = h("p", "It is in the vault already. The agent can then use it within this binding:");
    const options = { submit: "Lend it", action: () => answer(true) };
    formDialog(`Lend ${request.name}?`, options, reason, effect, bindingFacts(stored));
    return;
  }
  const { fields, store } = secretFields({ name: request.name, hosts: request.goes_to });
  const areAgents = request.hosts.length > 0 && String(request.goes_to) === String(request.hosts);
  const caution =
    areAgents && h("p.notice.ask", "The agent named these hosts. The value will be sent to them.");
  const action = () => store().then(() => answer(true));
  formDialog(`Provide ${request.name}`, { submit: "Store and lend", action }, reason, fields, caution);
}
