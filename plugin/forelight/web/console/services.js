// What the views need to know about a service.

import { decibels, duration } from "./format.js";
import { state } from "./state.js";

const WORST_FIRST = ["failed", "confirmed", "warning", "unknown", "ok"];
export const CONDITIONS = {
  failed: "Failed",
  confirmed: "Failing",
  warning: "At risk",
  unknown: "No reading",
  ok: "Healthy",
};

const CONDITION_OF = { down: "failed", alarmed: "warning", unprotected: "warning", healthy: "ok" };

/** `where` is the rest of an alarm's text, which it has only on a standby. */
export function alarmTone(stage, kind, ...where) {
  if (stage === "warning" || kind === "degradation" || where.length) return "warning";
  return ["loss-of-signal", "below-limit"].includes(kind) ? "failed" : "confirmed";
}

export function condition(row) {
  if (!row.alarms.length) return CONDITION_OF[row.state] ?? "unknown";
  const tones = [...row.alarms.map((alarm) => alarmTone(...alarm.split(" "))), CONDITION_OF[row.state] ?? "unknown"];
  return WORST_FIRST.find((tone) => tones.includes(tone));
}

/** Noise in the readings never changes the order. */
export function byUrgency(rows) {
  const rank = new Map(rows.map((row) => [row, urgency(row)]));
  return rows.toSorted((one, other) => rank.get(one) - rank.get(other));
}

export const rowOf = (name) => state.rows.get(name);
export const urgency = (row) => 2 * WORST_FIRST.indexOf(condition(row)) + (row.phase ? 0 : 1);
export const hasNoWayRound = (row) => Object.hasOwn(state.live.without_way_round, row.service);
export const labelTexts = (row) => Object.entries(row.labels).map(([key, value]) => `${key}=${value}`);

/** What the filter finds it by. */
export const searchWords = (row) => [
  row.service,
  ...row.route,
  ...sitesAlong(row.service, row.route),
  ...labelTexts(row),
];

/** How it stands now. An alarm's own sentence tells only how it stood then. */
export function presentText(row) {
  if (row.state === "down") return "It is down.";
  if (row.margin_db === null) return "It has no reading.";
  const forecast = row.ttf_s === null ? "" : `, and failure is expected in ${duration(row.ttf_s)}`;
  return `The margin is ${decibels(row.margin_db)}${forecast}.`;
}

export function sitesAlong(service, route) {
  const sites = [state.network.services.get(service)?.a];
  for (const name of route) {
    const link = state.network.links.get(name);
    if (!link || !sites[0]) return route;
    sites.push(link.a === sites.at(-1) ? link.z : link.a);
  }
  return sites;
}

export const routeText = (service, route) => (route ? sitesAlong(service, route).join(" › ") : "–");
