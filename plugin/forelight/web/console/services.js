// What the views need to know about a service.

import { state } from "./state.js";

const WORST_FIRST = ["failed", "confirmed", "warning", "unknown", "ok"];
export const CONDITIONS = {
  failed: "Failed",
  confirmed: "Failing",
  warning: "At risk",
  unknown: "No reading",
  ok: "Healthy",
};

export function alarmTone(stage, kind) {
  if (stage === "warning" || kind === "degradation") return "warning";
  return ["loss-of-signal", "below-limit"].includes(kind) ? "failed" : "confirmed";
}

export function condition(row) {
  const isUnread = row.margin_db === null || state.live.unread.includes(row.service);
  const tones = [...row.alarms.map((alarm) => alarmTone(...alarm.split(" "))), isUnread ? "unknown" : "ok"];
  return WORST_FIRST.find((tone) => tones.includes(tone));
}

/** Noise in the readings never changes the order. */
export function byUrgency(rows) {
  const rank = new Map(rows.map((row) => [row, 2 * WORST_FIRST.indexOf(condition(row)) + (row.phase ? 0 : 1)]));
  return rows.toSorted((one, other) => rank.get(one) - rank.get(other));
}

export const rowOf = (name) => state.live.services.find((row) => row.service === name);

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
