// The buttons that ask for a move or answer one. Each names the state that its operator saw.

import { act, action, ask, operatorButton, tell } from "../actions.js";
import { read } from "../api.js";
import { h } from "../dom.js";
import { clock, decibels } from "../format.js";
import { follow } from "../outcomes.js";
import { badge, facts } from "../parts.js";
import { routeText, rowOf } from "../services.js";
import { state } from "../state.js";

const COSTS = {
  "make-before-break": "The new path is lit and verified before traffic moves.",
  drain: "The routers send its traffic over other links meanwhile, if those have room.",
  "break-before-make": "It has no second line port, so ITS TRAFFIC WILL BE DOWN until the new path is lit.",
};

const asSeen = (move) => ({ name: move.restoration, seen: move.revision });

export function marginText({ margin_db, expected_margin_db }) {
  if (margin_db !== null) return `${decibels(margin_db)} measured`;
  return expected_margin_db !== null && `${decibels(expected_margin_db)} expected`;
}

export function decisions(move) {
  if (!move || !(move.can_approve || move.can_cancel)) return null;
  return h("div.buttons", { key: move.restoration }, approveButton(move), move.can_cancel && cancelButton(move));
}

/** Once it is used, it keeps the next button from taking its place. */
function approveButton(move) {
  const approval = { key: "approve", route: "approve", body: asSeen(move), done: follow };
  if (!move.can_approve) return move.approved_by && h("button", { key: "approve", disabled: true }, "Approved");
  if (move.held_by !== "no-room") return action("Approve", { ...approval, style: "primary" });
  const question = "Drain the link, although other links may be congested? No router is cut off.";
  return action("Drain anyway", { ...approval, question });
}

function cancelButton(move) {
  const { service, approved_by, switched_s, method } = move;
  const isProposal = move.held_by === "approval" || (move.phase === "pending" && !approved_by);
  const isDown = rowOf(service)?.state === "down";
  const cost =
    switched_s === null
      ? "Its traffic has not been moved."
      : method === "break-before-make"
        ? "ITS TRAFFIC WILL BE DOWN until the old path is lit again."
        : "Traffic returns to the old path if that is still fit.";
  const lines = [
    h("p", `${isProposal ? "Reject" : "Roll back"} the move of ${service}?`),
    approved_by && h("p", `${approved_by} has approved it.`),
    h("p", isDown ? badge("failed", `${service} is down, and without this move it stays down.`) : cost),
  ];
  const question = (isDown || !isProposal) && lines;
  const cancellation = { key: "cancel", route: "cancel", body: asSeen(move), done: follow, question };
  return action(isProposal ? "Reject" : "Roll back", cancellation);
}

/** It approves those that waited when it was pressed, as they were then. */
export function approveAll(moves) {
  const proposals = moves.filter((move) => move.held_by === "approval" && move.can_approve);
  if (proposals.length < 2) return null;
  const line = (move) =>
    h(
      "li",
      [`${move.service} to ${routeText(move.service, move.route)}`, marginText(move)].filter(Boolean).join(", "),
      move.method === "break-before-make" && [" ", badge("warning", "It interrupts traffic")],
    );
  return action(`Approve all ${proposals.length}`, {
    key: "approve all",
    route: "approve",
    bodies: proposals.map(asSeen),
    done: `Approved ${proposals.length} moves. Their cards show how they go.`,
    question: [h("p", "Approve these moves?"), h("ul", proposals.map(line))],
  });
}

/** What holds a service, and what would free it. */
export function holdNote({ waiting, remedy }) {
  return remedy && h("p.remedy", waiting && `Held: ${waiting}. `, remedy);
}

export function moveButtons({ service, at_home }) {
  return h(
    "div.buttons",
    { key: service },
    operatorButton("Reroute", () => askToMove(service, "Reroute", "off its present route")),
    operatorButton("Revert", () => askToMove(service, "Revert", "back to its home route"), { disabled: at_home }),
  );
}

async function askToMove(service, label, where) {
  const { can_make_before_break, moves_by_drain } = state.network.services.get(service);
  const request = { service, accept_outage: !(can_make_before_break || moves_by_drain) };
  try {
    const plan = await read("plan_move", { ...request, revert: label === "Revert" });
    const about = facts({
      From: routeText(service, plan.from_route),
      To: plan.route && routeText(service, plan.route),
      "Expected margin": plan.margin_db !== null && decibels(plan.margin_db),
    });
    if (plan.problem) return ask([h("p", `${service} cannot be moved now: ${plan.problem}.`), about], label);
    const run = () => act(label.toLowerCase(), [{ ...request, from_route: plan.from_route }], follow);
    ask([h("p", `Move ${service} ${where}?`), about, h("p", COSTS[plan.method])], label, run);
  } catch (error) {
    tell(error.status ? error.message : "The loop does not answer.", "failed");
  }
}

export function pauseButton() {
  const { pause, time_s } = state.live;
  if (!pause) {
    const done = ({ by }) => tell(by === state.session.name ? "Paused." : `${by} had paused it already.`, "ok");
    return action("Pause", { route: "pause", done, style: "stop", title: "Stop all writes to devices" });
  }
  const paused = `${pause.by} paused it at ${clock(pause.time_s, time_s)}${pause.reason && `: ${pause.reason}`}.`;
  const question = [h("p", "Let Forelight write to devices again?"), h("p", paused)];
  const body = { seen_s: pause.time_s };
  return action("Resume", { route: "resume", body, done: "Resumed.", question, style: "primary" });
}
