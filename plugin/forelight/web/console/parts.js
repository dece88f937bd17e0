// The small pieces that every view is built from.

import { h } from "./dom.js";
import { words } from "./format.js";
import { address, change, state } from "./state.js";

// Each state has a shape and a word, so that none depends on its colour.
const SHAPES = {
  ok: "M1.5 6.5l3 3 6-7",
  warning: "M6 1l5.5 10H.5z",
  confirmed: "M6 0l6 6-6 6-6-6z",
  failed: "M2 2l8 8M10 2l-8 8",
  moving: "M2 1l9 5-9 5z",
  held: "M2 1h3v10H2zM7 1h3v10H7z",
  unknown: "M6 1.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9",
  ended: "M2 6h8",
};
const ENDINGS = { completed: "ok", "rolled-back": "failed", refused: "failed", cancelled: "ended" };

export const shape = (tone, properties = {}) => h("path.shape", { class: tone, d: SHAPES[tone], ...properties });
export const icon = (tone) => h("svg.icon", { viewBox: "0 0 12 12", "aria-hidden": "true" }, shape(tone));
export const badge = (tone, text) => h("span.badge", { class: tone }, icon(tone), text);
export const empty = (text) => h("p.empty", text);
export const serviceLink = (name) => h("a", { href: address("services", name) }, name);
export const waiting = (entry) => empty(entry.problem ?? "Loading…");

export function phaseBadge({ phase, held_by }) {
  if (held_by)
    return badge("held", held_by === "approval" ? "Needs approval" : `Held: ${words(held_by).toLowerCase()}`);
  return badge(ENDINGS[phase] ?? "moving", words(phase));
}

export function panel(name, heading, ...content) {
  const [title, ...tools] = [heading].flat();
  return h(`section.panel.${name}`, h("header", h("h2", title), tools), h("div.content", content));
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))),
  );
}

/** A heading that starts with # is over a column of numbers. */
export function table(headings, rows) {
  const heading = (text) => h("th", { scope: "col", class: text[0] === "#" && "number" }, text.replace(/^#/, ""));
  return h("table", h("thead", h("tr", headings.map(heading))), h("tbody", rows));
}

/** The whole row can be clicked, and its link takes the keyboard. */
export function choice(view, key, isChosen, label, ...cells) {
  const href = address(view, key);
  const link = h("a", { href, "aria-current": isChosen && "true" }, label);
  return h(
    "tr.choice",
    { key, class: isChosen && "chosen", onclick: () => (location.hash = href) },
    h("td", link),
    cells,
  );
}

const sizes = new Map();

/** A drawing that fills its box, in pixels, so that its text keeps its size. */
export function drawing(name, properties, draw) {
  const mounted = (box) => {
    const observer = new ResizeObserver(() => {
      if (!box.isConnected) return observer.disconnect();
      sizes.set(name, [box.clientWidth, box.clientHeight]);
      requestAnimationFrame(() => change());
    });
    observer.observe(box);
  };
  const size = sizes.get(name);
  return h("div.drawing", { key: name, mounted }, size && h("svg", { role: "img", ...properties }, draw(...size)));
}
