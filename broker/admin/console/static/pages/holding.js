// A key or click that was meant for one thing must not answer another that has taken its place.

const HOLD_MS = 500;

/** `hold` makes these buttons take no answer for a moment, which `isHeld` tells. */
export function holdable(...buttons) {
  let until = 0;
  const isHeld = () => performance.now() < until;
  const mark = () => buttons.forEach((button) => (button.ariaDisabled = isHeld()));
  function hold() {
    until = performance.now() + HOLD_MS;
    mark();
    setTimeout(mark, HOLD_MS + 20);
  }
  return { hold, isHeld };
}

/** Make a change, then hold each question or request that it brought, or moved on the screen. */
export function holdMoved(root, change) {
  const places = () =>
    new Map(
      [...root.querySelectorAll(".question, .request")].map((one) => {
        const { top, bottom } = one.getBoundingClientRect();
        return [one, `${top} ${bottom}`];
      }),
    );
  const before = places();
  change();
  for (const [one, place] of places()) if (before.get(one) !== place) one.hold();
}
