// Building the page. Every string becomes a text node here, and nothing else makes nodes from data.

// Controls, odd spaces, and whatever has no width or no ink. The mark that colours an emoji may stay.
const INVISIBLE = /(?![\n\t ]|(?<=\p{ExtPict})\ufe0f)[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** Spell out escapes, direction marks and invisible characters, as the command line does. */
export function printable(text) {
  return String(text).replace(INVISIBLE, (char) => {
    const hex = char.codePointAt(0).toString(16);
    return hex.length > 4 ? `\\U${hex.padStart(8, "0")}` : `\\u${hex.padStart(4, "0")}`;
  });
}

/** h("p.muted", {title: "…", onclick}, "text", node, [more]). Children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (typeof value === "function") node.addEventListener(name.slice(2), value);
      else if (name.startsWith("--")) node.style.setProperty(name, value);
      else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
    }
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  const present = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  node.replaceChildren(...present.map((child) => (child instanceof Node ? child : printable(child))));
  return node;
}

/** A function that draws its data into `node` if that has changed. The focus follows its data-key. */
export function region(node, draw) {
  let drawn;
  return (...data) => {
    const state = JSON.stringify(data);
    if (state === drawn) return;
    drawn = state;
    const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
    fill(node, draw(...data));
    if (key) node.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  };
}

/** Keep one child for each item's id. Those that stay are not touched, so what was typed in them stays. */
export function reconcile(list, items, create) {
  const ids = new Set(items.map((item) => item.id));
  for (const child of [...list.children]) if (!ids.has(child.dataset.id)) child.remove();
  const present = new Map([...list.children].map((child) => [child.dataset.id, child]));
  for (const item of items) {
    const child = present.get(item.id) ?? list.appendChild(create(item));
    child.dataset.id = item.id;
    child.update?.(item);
  }
}
