// A thread's board and notes.

import { about, get, post } from "../api.js";
import { h, region } from "../dom.js";
import { capital } from "../format.js";
import { icon } from "../icons.js";
import { attempt, button, confirm, field, formDialog, iconButton, panel, prose, when } from "../widgets.js";

const CARD = "application/x-fb-card";
const heading = (column) => (column === "todo" ? "To do" : capital(column));
const author = (item) => capital(item.by);

export function deskPanels(name) {
  const [board, notes] = [h("div.board"), h("div")];
  const change = async (verb, query, text) => {
    await post(`/desk/${verb}`, { text }, { name, ...query });
    await refresh();
  };
  const drawBoard = region(board, (cards) => about.columns.map((one) => columnOf(one, cards, change)));
  const drawNotes = region(notes, (all) =>
    all.length
      ? h(
          "ul.notes",
          all.toReversed().map((note) => noteOf(note, change)),
        )
      : h("p.blank", prose("No notes yet. The agent leaves them with `fb note add TEXT`.")),
  );
  async function refresh() {
    const desk = await get("/desk", { name });
    drawBoard(desk.cards);
    drawNotes(desk.notes);
  }
  const addCard = () =>
    write("Add a card", "", 2, (text) => change("add-card", { column: about.columns[0] }, text));
  const addNote = () => write("Add a note", "", 8, (text) => change("add-note", {}, text));
  const nodes = [
    panel("Board", button([icon("plus"), "Add card"], addCard, "quiet"), board),
    panel("Notes", button([icon("plus"), "Add note"], addNote, "quiet"), notes),
  ];
  return { nodes, refresh };
}

function write(title, text, rows, save) {
  const area = Object.assign(h("textarea", { rows, required: true }), { value: text });
  formDialog(
    title,
    { submit: "Save", action: () => save(area.value) },
    field("Text", area, "The agent can read this."),
  );
}

function columnOf(column, cards, change) {
  const own = cards.filter((card) => card.column === column);
  const handlers = {
    ondragover(event) {
      if (!event.dataTransfer.types.includes(CARD)) return;
      event.preventDefault();
      node.classList.add("target");
    },
    ondragleave: () => node.classList.remove("target"),
    ondrop(event) {
      node.classList.remove("target");
      const number = event.dataTransfer.getData(CARD);
      attempt(node, () => change("move-card", { number, column }));
    },
  };
  const isFirstOfEmpty = !cards.length && column === about.columns[0];
  const node = h(
    "div.column",
    { "data-column": column, ...handlers },
    h("h3", heading(column), h("span.muted", own.length)),
    h(
      "ul",
      own.map((card) => cardOf(card, change)),
    ),
    isFirstOfEmpty && h("p.muted", prose("The agent adds cards with `fb board add TEXT`.")),
  );
  return node;
}

function cardOf(card, change) {
  const number = card.id;
  const mover = (side, step) => {
    const column = about.columns[about.columns.indexOf(card.column) + step];
    const move = async () => {
      await change("move-card", { number, column });
      const moved = document.querySelector(`[data-card="${number}"]`);
      if (!moved?.contains(document.activeElement)) moved?.querySelector("button").focus(); // It reached an end.
    };
    return column && iconButton(side, `Move to ${heading(column)}`, move, `${side} ${number}`);
  };
  const remove = () =>
    confirm("Remove this card?", "It cannot be brought back.", "Remove", () =>
      change("remove-card", { number }),
    );
  const ondragstart = (event) => event.dataTransfer.setData(CARD, number);
  const tools = [mover("left", -1), mover("right", 1), iconButton("close", "Remove card", remove)];
  return h(
    "li.card",
    { draggable: "true", "data-card": number, ondragstart },
    h("p.written", card.text),
    h("div.byline", h("small.muted", `#${number} · ${author(card)}`), tools),
  );
}

function noteOf(note, change) {
  const number = note.id;
  const edit = () => write("Edit the note", note.text, 8, (text) => change("edit-note", { number }, text));
  const remove = () =>
    confirm("Remove this note?", "It cannot be brought back.", "Remove", () =>
      change("remove-note", { number }),
    );
  const tools = [
    iconButton("edit", "Edit note", edit, `edit ${number}`),
    iconButton("close", "Remove note", remove),
  ];
  return h(
    "li",
    h("div.byline", h("small.muted", `#${number} · ${author(note)} · `, when(note.changed)), tools),
    h("p.written", note.text),
  );
}
