// Secrets that agents have asked for.

import { post } from "../api.js";
import { h, reconcile } from "../dom.js";
import { asker } from "../format.js";
import { icon } from "../icons.js";
import { onQueue, queue, refreshRequests } from "../queue.js";
import { button, formDialog, toast } from "../widgets.js";
import { secretFields } from "./secret_form.js";

export function requestList(signal, changed = () => {}) {
  const list = h("div.requests");
  onQueue(() => reconcile(list, queue.requests, (request) => requestRow(request, changed)), signal);
  return list;
}

function requestRow(request, changed) {
  const answer = async (grant) => {
    await post("/threads/requests/answer", null, { request_id: request.id, grant });
    toast(grant ? `${request.name} is ready for the agent.` : "Refused.");
    await Promise.all([refreshRequests(), changed()]);
  };
  const row = h(
    "div.request",
    icon("secrets"),
    h("div", h("p", `${asker(request)} asks for `, h("b", request.name)), h("p.muted", request.why)),
    h(
      "div.actions",
      button("Refuse", () => answer(false)),
      button("Fulfil…", () => fulfil(request, answer), "primary"),
    ),
  );
  return Object.assign(row, { update: (latest) => (request = latest) });
}

function fulfil(request, answer) {
  const reason = h("p.muted", `${asker(request)} says: ${request.why}`);
  if (request.exists) {
    const effect = h(
      "p",
      `${request.name} is in the vault already. The agent can then use it within its binding.`,
    );
    formDialog(`Lend ${request.name}?`, { submit: "Lend it", action: () => answer(true) }, reason, effect);
    return;
  }
  const { fields, store } = secretFields({ name: request.name, hosts: request.goes_to });
  const areAgents = request.hosts.length > 0 && String(request.goes_to) === String(request.hosts);
  const caution =
    areAgents && h("p.notice.ask", "The agent named these hosts. The value will be sent to them.");
  const action = () => store().then(() => answer(true));
  formDialog(`Provide ${request.name}`, { submit: "Store and lend", action }, reason, fields, caution);
}
