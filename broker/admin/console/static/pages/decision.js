// The parts of a command, each with what decided it.

import { h } from "../dom.js";
import { capital, counted } from "../format.js";
import { badge, prose } from "../widgets.js";

const MAX_PARTS = 20;

export function partList(parts) {
  const rows = parts.slice(0, MAX_PARTS).map((part) => {
    const rule = part.rule !== "default" && !part.reason.includes(part.rule) && [" · ", h("code", part.rule)];
    return h(
      "li",
      badge(part.decision),
      h("div", h("code", part.action), h("p.muted", prose(capital(part.reason)), rule)),
    );
  });
  return h(
    "ul.parts",
    rows,
    parts.length > MAX_PARTS && h("li.muted", `And ${counted(parts.length - MAX_PARTS, "more part")}.`),
  );
}
