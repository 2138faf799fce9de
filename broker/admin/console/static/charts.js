// Bar charts from plain elements. Each has its figures in text too.

import { h } from "./dom.js";
import { sum } from "./format.js";

const stack = (parts, most) =>
  parts.map((part, at) => part > 0 && h(`i.part-${at}`, { "--share": part / most }));

/** Upright bars. Each column is {title, parts}, and its parts are stacked. */
export function columns(label, data, most = Math.max(1, ...data.map((one) => sum(one.parts)))) {
  const bars = data.map((one) => h("span", { title: one.title }, stack(one.parts, most)));
  return h("div.columns", { role: "img", "aria-label": label }, bars);
}

export const bar = (parts, most) => h("div.bar", { "aria-hidden": "true" }, stack(parts, most));

export const axis = (...labels) =>
  h(
    "div.axis",
    labels.map((label) => h("span", label)),
  );

export const legend = (...names) =>
  h(
    "div.legend",
    names.map((name, at) => h("span", h(`i.part-${at}`), name)),
  );
