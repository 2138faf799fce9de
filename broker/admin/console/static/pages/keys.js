// The vault's keys, and replacing them.

import { get, postForLines } from "../api.js";
import { fill, h, region } from "../dom.js";
import { ago, counted, number, place } from "../format.js";
import { button, chips, dialog, facts, formDialog, panel, toast } from "../widgets.js";

export function keysPanel() {
  const body = h("div.padded");
  const draw = region(body, (keys) =>
    facts([
      ["Vault", `Unlocked, ${counted(keys.secrets, "secret")}`],
      ["Key", `Number ${keys.key_number}, made ${ago(keys.rotated)}`],
      ["Opened by", keys.slots.map(slotLine)],
    ]),
  );
  const refresh = async () => draw(await get("/keys"));
  return {
    node: panel(
      "Keys",
      button("Rotate keys…", () => rotate(refresh)),
      body,
    ),
    refresh,
  };
}

const slotLine = (slot) =>
  h(
    "p",
    slot.name ? `${slot.name}'s ${slot.kind}` : slot.kind,
    slot.location.path && [" ", h("code.muted", place(slot.location.path))],
  );

function rotate(changed) {
  const bar = h("progress", { "aria-label": "Encrypting", hidden: true });
  const status = h("p.muted", { role: "status" });
  async function action() {
    bar.hidden = false;
    let leftovers = [];
    try {
      for await (const step of postForLines("/keys/rotate")) {
        if (step.error) throw new Error(`the keys are unchanged: ${step.error}`);
        if (step.total) Object.assign(bar, { max: step.total, value: step.done });
        if (step.total) fill(status, `${number(step.done)} of ${counted(step.total, "record")}`);
        leftovers = step.leftovers ?? [];
        if (step.key_number)
          toast(`Encrypted ${counted(step.done, "record")} under key number ${step.key_number}.`);
      }
    } finally {
      bar.hidden = true;
    }
    const advice = "These folders hold an earlier vault under its old keys. Delete those that you can spare.";
    if (leftovers.length)
      dialog("Older copies remain", h("div.stack", h("p", advice), chips(leftovers.map(place))));
    await changed();
  }
  const effect =
    "Everything is encrypted again under new keys. Running commands are not disturbed. " +
    "The credentials themselves and earlier backups stay as they are.";
  formDialog("Rotate the vault's keys?", { submit: "Rotate", action }, h("p.muted", effect), bar, status);
}
