// What an agent asks to do, shown so that it cannot pass for something else.

import { fill, h } from "../dom.js";
import { counted } from "../format.js";
import { block, button } from "../widgets.js";

const FOREIGN = /(\P{ASCII}+)/u;
const MAX_MARKED_PIECES = 2000;

export function actionText(text) {
  const pieces = text.split(FOREIGN);
  const marked = (piece, at) => (at % 2 ? h("mark", piece) : piece);
  const box = block(pieces.length > MAX_MARKED_PIECES ? text : pieces.map(marked));
  const more = h("p.notice.ask");
  // Measured, because what fits depends on the screen, and spaces can push an ending out of sight.
  const isCut = () => box.scrollHeight > box.clientHeight + 1;

  function unfold() {
    box.classList.add("whole");
    box.focus({ preventScroll: true }); // The button goes, and the keys must stay with this question.
    fill(more);
    box.scrollIntoView({ block: "end" });
  }
  const cut = [`Only part of its ${counted(text.length, "character")} is in sight. `];
  cut.push(button("Show all", unfold, "link"));
  new ResizeObserver(() => fill(more, isCut() && cut)).observe(box);

  const alike =
    pieces.length > 1 && h("p.notice.ask", "It has characters outside ASCII, which can look like others.");
  return { nodes: [box, more, alike], box, isCut, unfold };
}
