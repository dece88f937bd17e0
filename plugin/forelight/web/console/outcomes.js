// What really became of a move that this operator asked for, approved or cancelled.

import { tell } from "./actions.js";
import { words } from "./format.js";
import { routeText } from "./services.js";
import { state } from "./state.js";

const LOOK_MS = 200;
const followed = new Map();

const because = (move) => (move.reason ? `: ${move.reason}.` : ".");

/** The loop has only taken the request so far, and may yet refuse it. So this tells of each turn until its end. */
export function follow({ name, request }) {
  const mine = Symbol();
  let told = null;
  const look = () => {
    if (!state.live || followed.get(name) !== mine) return;
    const move = state.live.restorations.find((row) => row.restoration === name);
    const [text, tone] = (move && outcome(move, request)) ?? [`Waiting for the loop: ${request.service}.`, "unknown"];
    if (text !== told && (tone !== "unknown" || !told)) tell((told = text), tone, name);
    if (move?.finished) followed.delete(name);
    else setTimeout(look, LOOK_MS);
  };
  followed.set(name, mine);
  look();
}

/** Nothing while the picture is from before the request. */
function outcome(move, request) {
  const { service, phase, held_by } = move;
  if (move.finished) return ending(move, request.cancelled_by);
  if (held_by && !["approval", "locating"].includes(held_by)) {
    return [`${service} is held${because(move)} ${move.remedy}`, "held"];
  }
  if (phase === "rollback") return [`Rolling ${service} back${because(move)}`, request.cancelled_by ? "moving" : "failed"];
  if (request.cancelled_by && phase === "break") return [`The old path of ${service} is already being removed.`, "failed"];
  if (request.cancelled_by || phase === "pending" || held_by) return null;
  const route = move.route ? ` ${routeText(service, move.route)}` : " a new route";
  return [move.goal === "prepare" ? `Preparing${route} for ${service}.` : `Moving ${service} to${route}.`, "moving"];
}

function ending(move, wasCancelled) {
  const { service, phase } = move;
  if (phase === "completed" && wasCancelled) {
    return [`${service} was not rolled back: ${move.reason ?? "the move had gone too far"}.`, "failed"];
  }
  if (phase === "completed") {
    const hasMoved = move.route && move.switched_s !== null;
    return [`${service} ${hasMoved ? `now runs over ${routeText(service, move.route)}` : "stays"}${because(move)}`, "ok"];
  }
  const end = `The move of ${service} was ${phase === "cancelled" ? "called off" : words(phase).toLowerCase()}`;
  if (wasCancelled) return [`${end}.`, "ok"];
  return [end + because(move), move.cancelled_by === "forelight" ? "ended" : "failed"];
}
