// The small pieces that every view is built from.

import { h } from "./dom.js";
import { words } from "./format.js";
import { focusDetails } from "./keys.js";
import { address, change, drawInNextFrame } from "./state.js";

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
const ENDINGS = { completed: "ok", "rolled-back": "failed", refused: "failed", cancelled: "ended", ended: "ended" };

export const shape = (tone, properties = {}) => h("path.shape", { class: tone, d: SHAPES[tone], ...properties });
export const icon = (tone) => h("svg.icon", { viewBox: "0 0 12 12", "aria-hidden": "true" }, shape(tone));
export const badge = (tone, text) => h("span.badge", { class: tone }, icon(tone), text);
export const empty = (text) => h("p.empty", text);
export const link = (view, chosen, text = chosen) => h("a", { href: address(view, chosen) }, text);
export const serviceLink = (name) => link("services", name);
export const serviceLinks = (names) => names.map((name, index) => [index > 0 && ", ", serviceLink(name)]);
export const details = (...panels) => h("div.detail", { tabindex: -1 }, panels);
export const waiting = (entry) => empty(entry.problem ? [icon("failed"), entry.problem] : "Loading…");

export function phaseBadge({ phase, held_by }) {
  if (held_by)
    return badge("held", held_by === "approval" ? "Needs approval" : `Held: ${words(held_by).toLowerCase()}`);
  return badge(ENDINGS[phase] ?? "moving", words(phase));
}

export function panel(name, heading, ...content) {
  const [title, ...tools] = [heading].flat();
  // It may scroll, so the keyboard must be able to get into it.
  const reach = { tabindex: !hasTabStop(content) && 0 };
  return h(`section.panel.${name}`, h("header", h("h2", title), tools), h("div.content", reach, content));
}

function hasTabStop(part) {
  if (Array.isArray(part)) return part.some(hasTabStop);
  if (!part?.tag || part.properties.disabled || part.properties.tabindex === -1) return false;
  return ["a", "button", "summary"].includes(part.tag) || part.properties.tabindex === 0 || hasTabStop(part.children);
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))),
  );
}

/** A heading that starts with # is over a column of numbers. */
export function columnHead(text, properties = {}, wrap = (label) => label) {
  return h("th", { scope: "col", class: text[0] === "#" && "number", ...properties }, wrap(text.replace(/^#/, "")));
}

export function table(headings, rows) {
  const heads = headings.map((heading) => (heading.tag ? heading : columnHead(heading)));
  return h("table", h("thead", h("tr", heads)), h("tbody", rows));
}

/** The whole row can be clicked. Only the chosen one takes Tab, and Enter leads on to its details. */
export function choice(view, key, isChosen, label, ...cells) {
  const href = address(view, key);
  const own = { href, "data-key": key, "aria-current": isChosen && "true", tabindex: isChosen ? 0 : -1 };
  const onclick = () => {
    location.hash = href;
    focusDetails();
  };
  return h("tr.choice", { key, class: isChosen && "chosen", onclick }, h("td", h("a", own, label)), cells);
}

const sizes = new Map();

/** A drawing that fills its box, in pixels, so that its text keeps its size. */
export function drawing(name, properties, draw) {
  const isResized = (box) => {
    const [before, now] = [sizes.get(name), [box.clientWidth, box.clientHeight]];
    sizes.set(name, now);
    return String(before) !== String(now);
  };
  const mounted = (box) => {
    // Measured at once, a drawing is in the same frame as its box.
    if (!sizes.has(name) && box.isConnected && isResized(box)) change();
    const observer = new ResizeObserver(() => {
      if (!box.isConnected) observer.disconnect();
      else if (isResized(box)) drawInNextFrame();
    });
    observer.observe(box);
  };
  const size = sizes.get(name);
  return h("div.drawing", { key: name, mounted }, size && h("svg", { role: "img", ...properties }, draw(...size)));
}
