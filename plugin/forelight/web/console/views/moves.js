// The cards of moves that are proposed or under way, and the buttons that ask for a move or answer one.

import { action } from "../actions.js";
import { h } from "../dom.js";
import { decibels } from "../format.js";
import { badge, empty, link, panel, phaseBadge } from "../parts.js";
import { presentText, routeText, rowOf } from "../services.js";
import { address, state } from "../state.js";

const MOVES_SHOWN = 20;

/** Oldest first, so that a new proposal never slides under the pointer. */
export function moves() {
  const unfinished = state.live.restorations.filter((row) => !row.finished).reverse();
  const more = unfinished.length - MOVES_SHOWN;
  const cards = [
    unfinished.slice(0, MOVES_SHOWN).map(moveCard),
    more > 0 && h("a.empty", { href: address("restorations") }, `${more} more`),
  ];
  return panel(
    "moves",
    ["Moves", approveAll(unfinished)],
    unfinished.length ? cards : empty("Nothing is moving, and nothing waits for you."),
  );
}

/** It approves those that waited when it was pressed, and none that come while the question is open. */
function approveAll(unfinished) {
  const proposals = unfinished.filter((move) => move.held_by === "approval");
  const outages = proposals.filter((move) => move.method === "break-before-make").length;
  if (proposals.length < 2) return null;
  return action(`Approve all ${proposals.length}`, {
    key: "approve all",
    route: "approve",
    bodies: proposals.map((move) => ({ name: move.restoration })),
    done: `Approved ${proposals.length} moves.`,
    question: `Approve the moves of ${proposals.map((move) => move.service).join(", ")}? ${outages ? `${outages} of them will interrupt traffic.` : ""}`,
  });
}

function moveCard(move) {
  const alarm = move.trigger && state.live.alarms.find((entry) => entry.services.includes(move.service));
  const row = rowOf(move.service);
  const margin =
    move.margin_db === null
      ? move.expected_margin_db && `${decibels(move.expected_margin_db)} expected`
      : `${decibels(move.margin_db)} measured`;
  return h(
    "article.card",
    { key: move.restoration },
    h("h3", h("a", { href: address("restorations", move.restoration) }, move.service), phaseBadge(move)),
    alarm && row && h("p", presentText(row), " ", link("incidents", String(alarm.alarm), "Why")),
    move.route && h("p.dim", "To ", h("span.next", routeText(move.service, move.route)), margin && `, ${margin}`),
    move.method === "break-before-make" && h("p", badge("warning", "This move interrupts traffic")),
    move.reason && move.reason !== "waiting for approval" && h("p.dim", move.reason),
    move.phase === "ready" &&
      !move.held_by &&
      h(
        "p.dim",
        move.method === "drain"
          ? "The link is drained. Its wavelength stays until the alarm is confirmed."
          : "The standby is lit and verified. Traffic stays until the alarm is confirmed.",
      ),
    decisions(move),
  );
}

export function decisions({ restoration: name, held_by, phase, finished }) {
  if (finished || phase === "rollback") return null;
  const isProposal = phase === "pending";
  return h(
    "div.buttons",
    { key: name },
    held_by === "approval" &&
      action("Approve", { route: "approve", body: { name }, done: `Approved ${name}.`, style: "primary" }),
    held_by === "no-room" &&
      action("Drain anyway", {
        route: "approve",
        body: { name },
        done: `Approved ${name}.`,
        question: "Drain the link, although other links may be congested? No router is cut off.",
      }),
    action(isProposal ? "Reject" : "Roll back", {
      route: "cancel",
      body: { name },
      done: `Cancelling ${name}.`,
      question: !isProposal && `Roll back ${name}? Traffic returns to the old path if that is still fit.`,
    }),
  );
}

export function moveButtons(row) {
  const { name, can_make_before_break, moves_by_drain } = state.network.services.get(row.service);
  const body = { service: name, accept_outage: !(can_make_before_break || moves_by_drain) };
  const cost = can_make_before_break
    ? "The new path is lit and verified before traffic moves."
    : moves_by_drain
      ? "The routers send its traffic over other links meanwhile, if those have room."
      : "It has no second line port, so ITS TRAFFIC WILL BE DOWN until the new path is lit.";
  const ask = (label, route, question, disabled) =>
    action(label, {
      route,
      body,
      disabled,
      done: `Asked to move ${name}. Its record is under Restorations.`,
      question: `${question} ${cost}`,
    });
  return h(
    "div.buttons",
    { key: name },
    ask("Reroute", "reroute", `Move ${name} off its present route?`, false),
    ask("Revert", "revert", `Move ${name} back to its home route?`, row.at_home),
  );
}
