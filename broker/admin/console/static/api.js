// Calling the broker. The token lives in this module's memory alone.

let token = "";

export const session = new EventTarget();
export const about = {}; // what the broker says of itself at login

export class Ended extends Error {}

export const isLoggedIn = () => Boolean(token);

export async function logIn(code) {
  const reply = await fetch("/api/login", { method: "POST", headers: { Authorization: `Bearer ${code}` } });
  const answer = await reply.json();
  if (!reply.ok) throw new Error(answer.error);
  token = answer.token;
  Object.assign(about, await get("/about"));
}

/** Forget the token, and send nothing more: another program may have this port next. */
export function end(why) {
  if (!token) return;
  token = "";
  session.dispatchEvent(new CustomEvent("ended", { detail: why }));
}

export async function send(path, query = {}, options = {}) {
  if (!token) throw new Ended();
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    for (const item of [value].flat()) if (item != null && item !== "") search.append(name, item);
  }
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const reply = await fetch(`/api${path}?${search}`, { ...options, headers }).catch(() => null);
  if (!reply || reply.status === 401) {
    end("The login has ended: it was idle too long, the vault was locked, or the broker stopped.");
    throw new Ended();
  }
  if (!reply.ok) throw new Error((await reply.json()).error ?? "the broker does not know this request");
  return reply;
}

export const get = async (path, query) => (await send(path, query)).json();

export async function post(path, body = null, query = {}) {
  return (await send(path, query, { method: "POST", body: JSON.stringify(body) })).json();
}

/** Each object of a reply in JSON Lines, as it arrives. */
export async function* postForLines(path) {
  const reader = (await send(path, {}, { method: "POST" })).body
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
