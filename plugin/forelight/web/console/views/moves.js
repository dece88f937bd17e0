// The cards of moves that are proposed or under way. Each keeps its place, so that no click hits another's button.

import { h } from "../dom.js";
import { badge, empty, link, panel, phaseBadge } from "../parts.js";
import { presentText, routeText, rowOf } from "../services.js";
import { address, state } from "../state.js";
import { approveAll, decisions, marginText } from "./decisions.js";

const MOVES_SHOWN = 20;
/** The list leaves out a move that has ended long after it was asked for. */
const UNLISTED = { finished: true, phase: "ended", held_by: null, reason: null, can_approve: false, can_cancel: false };
const STAYS_MS = { last: 5000, aboveOthers: 60_000 };

/** In the order in which they first appeared, each with when it was last seen unfinished. */
const cards = new Map();

export function moves() {
  const unfinished = state.live.restorations.filter((move) => !move.finished).reverse();
  const shown = keepPlaces(unfinished);
  const more = unfinished.length - shown.filter((move) => !move.finished).length;
  const content = [shown.map(moveCard), more > 0 && h("a.empty", { href: address("restorations") }, `${more} more`)];
  return panel(
    "moves",
    ["Moves", approveAll(unfinished)],
    shown.length ? content : empty("Nothing is moving, and nothing waits for you."),
  );
}

/** One that has ended stays for a while, and for as long as the pointer is over the cards. */
function keepPlaces(unfinished) {
  const listed = new Map(state.live.restorations.map((move) => [move.restoration, move]));
  const isPointedAt = document.querySelector(".moves:hover") && matchMedia("(hover: hover)").matches;
  let open = 0;
  for (const [name, card] of [...cards].reverse()) {
    card.move = listed.get(name) ?? { ...card.move, ...UNLISTED };
    if (!card.move.finished) [card.openAt, open] = [Date.now(), open + 1];
    else if (!isPointedAt && Date.now() > card.openAt + STAYS_MS[open ? "aboveOthers" : "last"]) cards.delete(name);
  }
  for (const move of unfinished.filter((move) => !cards.has(move.restoration)).slice(0, MOVES_SHOWN - open)) {
    cards.set(move.restoration, { move, openAt: Date.now() });
  }
  return [...cards.values()].map((card) => card.move);
}

/** A card may grow, but never shrinks. */
function holdHeight(card) {
  const observer = new ResizeObserver(() => {
    if (card.isConnected) card.style.minHeight = `${card.getBoundingClientRect().height}px`;
    else observer.disconnect();
  });
  observer.observe(card);
}

function moveCard(move) {
  const { service, restoration, finished, reason } = move;
  const alarm = move.trigger && state.live.alarms.find((entry) => entry.services.includes(service));
  const [row, margin] = [rowOf(service), marginText(move)];
  const isPlain = reason === "waiting for approval";
  return h(
    "article.card",
    { key: restoration, mounted: holdHeight },
    h("h3", link("restorations", restoration, service), phaseBadge(move)),
    move.trigger && row && h("p", presentText(row), " ", alarm && link("incidents", String(alarm.alarm), "Why")),
    move.route && h("p.dim", "To ", h("span.next", routeText(service, move.route)), margin && `, ${margin}`),
    !finished && move.method === "break-before-make" && h("p", badge("warning", "This move interrupts traffic")),
    reason && !isPlain && h("p.dim", reason, move.remedy && `. ${move.remedy}`),
    move.approved_by && h("p.dim", `Approved by ${move.approved_by}.`),
    move.phase === "ready" && (isPlain || !move.held_by) && h("p.dim", readiness(move)),
    decisions(move),
  );
}

function readiness({ method, held_by }) {
  const until = held_by ? "you approve" : "the alarm is confirmed";
  if (method === "drain") return `The link is drained. Its wavelength stays until ${until}.`;
  return `The ${method === "break-before-make" ? "new route is staged" : "standby is lit and verified"}. Traffic stays until ${until}.`;
}
