// The frame around the pages, and moving between them.

import { Ended, end, isLoggedIn, post, session } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";
import { keepLogin, logInUnasked, showEnded, showLogin } from "./login.js";
import * as activity from "./pages/activity.js";
import * as approvals from "./pages/approvals.js";
import * as permissions from "./pages/permissions.js";
import * as report from "./pages/report.js";
import * as secrets from "./pages/secrets.js";
import * as threads from "./pages/threads.js";
import { onQueue, queue, watchQueue } from "./queue.js";
import { button, confirm } from "./widgets.js";

const PAGES = { approvals, threads, secrets, permissions, activity, report };

const main = h("main", { tabindex: -1 });
const count = h("span.count");
const links = Object.entries(PAGES).map(([name, page]) =>
  h("a", { href: `#/${name}` }, icon(name), h("span", page.title), page === approvals && count),
);
let leaving = new AbortController();
let current = approvals;

function showFrame() {
  const mark = h("img", { src: "/icon.svg", alt: "", width: 22, height: 22 });
  const exits = h(
    "div.exits",
    button([icon("lock"), "Lock vault"], lockVault, "quiet"),
    button([icon("leave"), "Log out"], logOut, "quiet"),
  );
  fill(
    document.body,
    h("header.side", h("div.brand", mark, "fb", h("span.muted", "console")), h("nav", links), exits),
    main,
    h("div.toasts", { role: "status" }),
  );
  onQueue(showCount);
  watchQueue();
  showPage();
}

function showCount() {
  const waiting = queue.approvals.length + queue.requests.length;
  fill(count, waiting || null);
  document.title = `${waiting ? `(${waiting}) ` : ""}${current.title} · fb`;
}

async function showPage() {
  const [, name, query] = location.hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  current = Object.hasOwn(PAGES, name) ? PAGES[name] : approvals;
  links.forEach((link, at) => (link.ariaCurrent = Object.values(PAGES)[at] === current ? "page" : null));
  showCount();
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const actions = h("div.actions");
  const root = h("div.page", { "aria-busy": "true" });
  const trouble = h("p.notice.deny", { role: "alert" });
  const heading = h("div", h("h1", current.title), h("p.muted", current.purpose));
  fill(main, h("div.page-head", heading, actions), trouble, root).focus({ preventScroll: true });
  scrollTo(0, 0);

  const guarded = async (work) => {
    try {
      await work();
      fill(trouble);
    } catch (error) {
      if (!(error instanceof Ended)) fill(trouble, sentence(error.message));
    }
  };
  /** Refresh now, and then over and over while this page is in sight. */
  const every = async (seconds, refresh) => {
    const again = async () => {
      if (signal.aborted) return;
      if (!document.hidden) await guarded(refresh);
      setTimeout(again, seconds * 1000);
    };
    setTimeout(again, seconds * 1000);
    await refresh();
  };
  await guarded(() => current.show({ root, actions, signal, every, params: new URLSearchParams(query) }));
  root.ariaBusy = "false";
}

function lockVault() {
  const effect = "No command can use a secret until you run `fb unlock`. This also logs you out.";
  confirm("Lock the vault?", effect, "Lock vault", async () => {
    await post("/lock");
    end("The vault is locked. `fb unlock` opens it.");
  });
}

async function logOut() {
  await post("/login/end");
  end("Agents go on as before.");
}

session.addEventListener("ended", ({ detail }) => {
  leaving.abort();
  showEnded(detail);
});
addEventListener("hashchange", () => {
  if (location.hash.startsWith("#code=")) location.reload();
  else if (isLoggedIn()) showPage();
});
addEventListener("pageshow", (event) => event.persisted && location.reload());

keepLogin();
const problem = await logInUnasked();
if (isLoggedIn()) showFrame();
else showLogin(problem, showFrame);
