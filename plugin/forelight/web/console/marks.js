// What is wrong or out of service on the map. Each kind has a line of its own, so that none depends on its colour.

import { h } from "./dom.js";
import { words } from "./format.js";
import { between } from "./labels.js";
import { shape } from "./parts.js";
import { rowOf } from "./services.js";
import { state } from "./state.js";

// In the order in which they are drawn.
export const MARKS = {
  planned: "Planned work",
  drained: "Drained",
  repaired: "Looks repaired",
  vibrating: "Vibration",
  fault: "Fault",
  cut: "Cut",
};
const PINS = { repaired: "ok", fault: "confirmed", cut: "failed" };
const ZIGZAG = { step: 5, height: 5, mostSteps: 400 };

/** Each has a kind, the names of its spans, a sentence, and whether its place is known well enough for a pin. */
export function marks() {
  const { incidents, cut_spans, vibration, maintenances, drains } = state.live;
  const ofIncident = ({ name, cause, spans, sure, place }) => ({
    kind: looksRepaired({ name, spans }) ? "repaired" : cause === "cut" ? "cut" : "fault",
    spans,
    about: `${words(cause)} ${sure ? `at ${place}` : "somewhere here"}`,
    pin: sure && spans.includes(place) && place,
  });
  // A sensor cannot tell where along its fibre the ground shakes, so digging shows only as its vibration.
  const faults = incidents.filter((one) => one.closed_s === null && one.cause !== "digging").map(ofIncident);
  const isMarked = (span) => faults.some(({ kind, spans }) => kind === "cut" && spans.includes(span));
  const spansOf = (service) =>
    (rowOf(service)?.route ?? []).flatMap((link) => state.network.links.get(link)?.spans ?? []).map(({ name }) => name);
  const all = [
    ...maintenances
      .filter(isUnderWay)
      .map(({ spans, places }) => ({ kind: "planned", spans, about: `Planned work at ${places.join(", ")}` })),
    ...Object.keys(drains).map((name) => ({ kind: "drained", spans: spansOf(name), about: `${name} is drained` })),
    ...vibration
      .filter(({ level }) => ["yellow", "orange", "red"].includes(level))
      .map(({ name, spans }) => ({ kind: "vibrating", spans, about: `${name} hears vibration somewhere here` })),
    ...faults,
    ...cut_spans
      .filter((span) => !isMarked(span))
      .map((span) => ({ kind: "cut", spans: [span], about: `Cut at ${span}`, pin: span })),
  ];
  return Object.keys(MARKS).flatMap((kind) => all.filter((mark) => mark.kind === kind));
}

/** The evidence of a repair is weighed now and then, so a cut that is seen meanwhile overrules it. */
export const looksRepaired = ({ name, spans }) =>
  state.live.looking_repaired.includes(name) && !spans.some((span) => state.live.cut_spans.includes(span));

export const isUnderWay = (work) => !work.finished && work.phase !== "scheduled";

/** `laidSpans` has the two ends of each span on the screen. */
export function drawMark({ kind, spans, about }, laidSpans) {
  const strokes = spans.map((name) => laidSpans.get(name)).map((span) => span && stroke(kind, span.from, span.to));
  return h("g.mark", { class: kind, "data-spans": spans.join(" ") }, h("title", about), strokes);
}

export function pinsOf(marked, laidSpans) {
  const pinOf = (mark, { from, to }) => ({ ...mark, ...between(from, to, 0.5) });
  return marked.filter(({ pin }) => laidSpans.has(pin)).map((mark) => pinOf(mark, laidSpans.get(mark.pin)));
}

export function drawPin({ kind, about, x, y }) {
  const sign = shape(PINS[kind], { transform: "translate(-6 -6)" });
  return h(
    "g.pin",
    { class: PINS[kind], transform: `translate(${x} ${y})` },
    h("title", about),
    h("circle", { r: 10 }),
    sign,
  );
}

export function stroke(kind, from, to, properties) {
  const points = kind === "vibrating" ? zigzag(from, to) : [from, to];
  return h(`polyline.${kind}`, { points: points.map(({ x, y }) => `${x},${y}`).join(" "), ...properties });
}

function zigzag(from, to) {
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const steps = Math.min(Math.ceil(length / ZIGZAG.step), ZIGZAG.mostSteps);
  const corners = Array.from({ length: steps }, (_, step) => {
    const { x, y } = between(from, to, (step + 0.5) / steps);
    const aside = (step % 2 ? ZIGZAG.height : -ZIGZAG.height) / length;
    return { x: x + (to.y - from.y) * aside, y: y - (to.x - from.x) * aside };
  });
  return [from, ...corners, to];
}
