import { fill, h, reconcile } from "../dom.js";
import { icon } from "../icons.js";
import { onQueue, queue } from "../queue.js";
import { button, empty, toast } from "../widgets.js";
import { askCard } from "./ask.js";
import { holdMoved } from "./holding.js";
import { drawRequests } from "./requests.js";

export const title = "Approvals";
export const purpose = "What agents are waiting to do.";

const KEYS = [
  ["J", "K", "next, previous"],
  ["1", "9", "scope"],
  ["A", null, "allow"],
  ["D", null, "deny"],
];

export async function show({ root, actions, signal }) {
  const [requests, list] = [h("div.requests"), h("div.asks")];
  const hints = KEYS.map(([key, other, what]) =>
    h("span", h("kbd", key), key === "1" && "–", other && h("kbd", other), what),
  );
  const keys = h("p.keys", { hidden: true }, hints);
  const advice =
    "Questions appear here as they come. To bring an agent's own prompts here too, install its hook:";
  const nothing = empty("approvals", "Nothing is waiting", advice, "fb hook install claude");
  nothing.hidden = true;
  fill(root, requests, list, nothing, keys);
  offerNotifications(actions);

  const draw = () => {
    const [count, last] = [list.children.length, list.lastChild];
    drawRequests(requests);
    reconcile(list, queue.approvals, askCard);
    nothing.hidden = queue.approvals.length + queue.requests.length > 0;
    keys.hidden = !queue.approvals.length;
    const hasChanged = count !== list.children.length || last !== list.lastChild;
    if (hasChanged && list.firstChild && document.activeElement.matches("body, main")) {
      list.firstChild.hold();
      list.firstChild.focus(); // Into sight too: keys answer only what can be read.
    }
  };
  onQueue(() => holdMoved(root, draw), signal);
  const holdAll = () => [...list.children].forEach((card) => card.hold());
  document.addEventListener("visibilitychange", holdAll, { signal });
  addEventListener("keydown", (event) => onKey(event, list), { signal });
}

function onKey(event, list) {
  const isTyping = event.target.closest("dialog, textarea, input:not([type=radio])");
  if (event.ctrlKey || event.metaKey || event.altKey || isTyping) return;
  const card = event.target.closest(".question");
  const key = event.key.toLowerCase();
  if (key === "j") (card ? card.nextSibling : list.firstChild)?.focus();
  else if (key === "k") (card ? card.previousSibling : list.lastChild)?.focus();
  else if (!event.repeat && card?.press(key)) event.preventDefault();
}

function offerNotifications(actions) {
  const state = globalThis.Notification?.permission;
  const ask = async () => {
    if ((await Notification.requestPermission()) === "denied")
      toast("The browser blocks notifications from here.");
    offerNotifications(actions);
  };
  const standing = { granted: "Notifications are on", denied: "Notifications are blocked" }[state];
  fill(
    actions,
    state === "default" && button([icon("bell"), "Notify me"], ask),
    standing && h("span.standing", icon("bell"), standing),
  );
}
