// The tiles of the overview. Each leads to the list of what it counts.

import { h } from "../dom.js";
import { decibels } from "../format.js";
import { icon } from "../parts.js";
import { condition, hasNoWayRound } from "../services.js";
import { address, state, visit } from "../state.js";

const GROUPS = [
  { name: "Healthy", tone: "ok", has: (row) => condition(row) === "ok" },
  { name: "At risk", tone: "warning", has: (row) => ["warning", "confirmed"].includes(condition(row)) },
  { name: "Failed", tone: "failed", has: (row) => condition(row) === "failed" },
  { name: "No reading", tone: "warning", has: (row) => ["stale", "unknown"].includes(row.state) },
  { name: "No way round", tone: "warning", has: hasNoWayRound },
];

export function figures() {
  const { services, restorations, devices, blind_devices } = state.live;
  const unfinished = restorations.filter((row) => !row.finished);
  const held = unfinished.filter((row) => row.held_by).length;
  const heard = devices - Object.keys(blind_devices).length;
  const lowest_db = services.reduce((least, row) => Math.min(least, row.margin_db ?? Infinity), Infinity);
  const ofGroup = (group) => {
    const whole = group.tone === "ok" ? services.length : null;
    return tally(group.name, services.filter(group.has).length, group.tone, { whole, settings: { group } });
  };
  return h(
    "div.figures",
    GROUPS.map(ofGroup),
    tally("Moving", unfinished.length - held, "moving", { view: "restorations" }),
    tally("Held", held, "held", { view: "restorations" }),
    figure("Lowest margin", decibels(lowest_db < Infinity ? lowest_db : null), {
      settings: { sort: { heading: "#Margin", sign: 1 } },
    }),
    figure("Devices heard", heard, { whole: devices, tone: heard < devices && (heard ? "warning" : "failed") }),
  );
}

const tally = (name, number, tone, more) => figure(name, number, { tone, isNothing: number === 0, ...more });

function figure(name, value, { tone, isNothing, whole = null, view = "services", settings }) {
  return h(
    "a.figure",
    { href: address(view), class: isNothing ? "nothing" : tone, onclick: () => visit(view, settings) },
    h("strong", value, whole !== null && h("small", ` / ${whole}`)),
    h("span", tone && icon(tone), name),
  );
}
