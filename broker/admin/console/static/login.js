// Getting a login, keeping it while a person is here, and carrying it across a reload.

import { isLoggedIn, logIn, post, send } from "./api.js";
import { fill, h } from "./dom.js";
import { command, field, form, prose } from "./widgets.js";

const HANDED_OVER = "fb-reload";
const TOUCH_MS = 20_000;
const RETRY_MS = 300;

// Fetched now, since the port may be closed by the time that it is shown.
const mark = h("img", { src: "/icon.svg", alt: "", width: 40, height: 40 });

/** Log in with what the address or the page before this one brought. Resolves to a problem, if any. */
export async function logInUnasked() {
  const given = location.hash.match(/^#code=([\w-]+)/)?.[1];
  const handed = sessionStorage.getItem(HANDED_OVER);
  sessionStorage.removeItem(HANDED_OVER);
  if (given) history.replaceState(null, "", "/");
  try {
    if (given) await logIn(given);
    // The page before may still be telling the broker about it.
    else if (handed) await logIn(handed).catch(() => pause().then(() => logIn(handed)));
    return "";
  } catch (error) {
    return given ? error.message : "";
  }
}

const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));

export function keepLogin() {
  let touched = Date.now();
  const touch = () => {
    if (!isLoggedIn() || Date.now() - touched < TOUCH_MS) return;
    touched = Date.now();
    post("/login/touch").catch(() => {});
  };
  for (const name of ["pointerdown", "keydown", "wheel"]) addEventListener(name, touch, { passive: true });

  // Browsers write sessionStorage to disk, so it gets a code that lasts seconds, and never the token.
  addEventListener("pagehide", () => {
    if (!isLoggedIn()) return;
    const code = crypto.randomUUID();
    sessionStorage.setItem(HANDED_OVER, code);
    send("/login/hand-over", {}, { method: "POST", body: JSON.stringify(code), keepalive: true }).catch(
      () => {},
    );
  });
}

export function showLogin(problem, entered) {
  const code = h("input.code-entry", {
    placeholder: "XXXX-XXXX",
    required: true,
    maxlength: 12,
    autocomplete: "off",
    autocapitalize: "characters",
    spellcheck: "false",
  });
  const enter = async () => {
    await logIn(code.value.replace(/[^A-Za-z0-9]/g, "") || "none");
    entered();
  };
  showDoor(
    "Enter the code",
    h("p.muted", "It is in the terminal where you ran ", h("code", "fb console"), "."),
    form({ submit: "Log in", action: enter, problem }, field("One-time code", code)),
  );
  code.focus();
}

export function showEnded(why) {
  showDoor("Logged out", h("p.muted", prose(why)), h("p.muted", "To come back, run:"), command("fb console"));
}

function showDoor(title, ...content) {
  document.title = `${title} · fb`;
  fill(document.body, h("main.door", mark, h("h1", title), content));
}
