// What waits for a person, on whichever page they are. Watching it tells the broker that somebody is here.

import { get, isLoggedIn } from "./api.js";
import { printable } from "./dom.js";
import { asker } from "./format.js";

const RETRY_MS = 1000;

export const queue = { approvals: [], requests: [], isKnown: false };
const changes = new EventTarget();

export function onQueue(listener, signal) {
  changes.addEventListener("change", listener, { signal });
  if (queue.isKnown) listener();
}

export async function watchQueue() {
  let revision = -1;
  while (isLoggedIn()) {
    try {
      const watched = await get("/approvals/watch", { revision });
      revision = watched.revision;
      publish({ approvals: watched.pending, requests: await get("/threads/requests") });
    } catch {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

export async function refreshRequests() {
  publish({ requests: await get("/threads/requests") });
}

function publish(news) {
  const known = new Set([...queue.approvals, ...queue.requests].map((one) => one.id));
  const fresh = Object.values(news)
    .flat()
    .filter((one) => !known.has(one.id));
  const isNews = queue.isKnown && fresh.length > 0;
  Object.assign(queue, news, { isKnown: true });
  changes.dispatchEvent(new Event("change"));
  if (isNews && globalThis.Notification?.permission === "granted") notify(fresh.at(-1));
}

/** It names the asker alone: a command can hold a credential, and desktops keep their notifications. */
function notify(waiting) {
  if (document.hasFocus() && document.querySelector(".asks")) return;
  const body = printable(`${asker(waiting)} is waiting for you.`);
  const shown = new Notification("fb has a question", { body, tag: "fb", renotify: true });
  shown.onclick = () => {
    location.hash = "#/approvals";
    focus();
    shown.close();
  };
}
