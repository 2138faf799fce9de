// Wording numbers, times and places.

import { about } from "./api.js";

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (counts) => counts.reduce((total, count) => total + count, 0);
/** Only an ordinary word: a name or a path must stay as it is. */
export const capital = (text) =>
  text.replace(/^(?!fb\b)[a-z](?=[a-z]*(?:[ ,]|$))/, (first) => first.toUpperCase());
export const sentence = (text) => capital(text) + (/[.?!]$/.test(text) ? "" : ".");
export const listed = (value) => [value ?? []].flat();

export const moment = (seconds) => new Date(seconds * 1000).toLocaleString("sv"); // 2026-01-31 14:05:09
export const day = (date, timeZone) =>
  date.toLocaleDateString("en", { month: "short", day: "numeric", timeZone });

function length(seconds) {
  if (seconds < 60) return "under a minute";
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 86400 ? `${Math.floor(seconds / 3600)} h` : counted(Math.floor(seconds / 86400), "day");
}

export const span = (since) => length(Date.now() / 1000 - since);
export const remaining = (until) => length(until - Date.now() / 1000);
export const ago = (seconds) => (Date.now() / 1000 - seconds < 60 ? "just now" : `${span(seconds)} ago`);

export const place = (path) =>
  `${path}/`.startsWith(`${about.home}/`) ? `~${path.slice(about.home.length)}` : path;

/** On another machine, `~` would not be this one's. */
export const folder = (one) => (one.device ? one.cwd : place(one.cwd));
export const machine = ({ user, device }) => (user && device ? `${user}'s ${device}` : (device ?? user));

export const asker = (one) =>
  `${one.program ?? "An agent"} in ${one.thread ? `thread ${one.thread}` : folder(one)}` +
  (machine(one) ? ` on ${machine(one)}` : "");

/** Any value as one line, for fields that these pages know nothing about. */
export function plain(value) {
  if (Array.isArray(value)) return value.map(plain).join(", ");
  if (value === null || typeof value !== "object") return String(value ?? "");
  const set = Object.entries(value).filter(([, item]) => plain(item));
  return set.length ? `(${set.map(([name, item]) => `${name}: ${plain(item)}`).join(", ")})` : "";
}

/** The fields that are set and not among `known`, as label and text. */
export function otherFields(fields, known) {
  return Object.entries(fields)
    .filter(([name, value]) => !known.includes(name) && value !== false && plain(value))
    .map(([name, value]) => [capital(name.replaceAll("_", " ")), plain(value)]);
}

export const link = (page, params) => `#/${page}?${new URLSearchParams(params)}`;
