// Every service in a table, and one of them in full.

import { action } from "../actions.js";
import { h } from "../dom.js";
import { clock, count, decibels, duration, words } from "../format.js";
import { networkMap } from "../map.js";
import { badge, choice, empty, facts, panel, phaseBadge, table, waiting } from "../parts.js";
import { byUrgency, condition, CONDITIONS, routeText, rowOf } from "../services.js";
import { address, change, detail, state } from "../state.js";
import { decisions, moveButtons } from "./moves.js";
import { receivers } from "./signal.js";

const ROWS_SHOWN = 500;

const moveOf = (row) => state.live.restorations.find((move) => move.restoration === row.restoration);
const conditionBadge = (row) => badge(condition(row), CONDITIONS[condition(row)]);
const labelText = (row) =>
  Object.entries(row.labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(", ");

export function services() {
  const wanted = state.filter.trim().toLowerCase();
  const matches = (row) =>
    [row.service, ...row.route, routeText(row.service, row.route), labelText(row)].join("\n").toLowerCase().includes(wanted);
  const rows = byUrgency(wanted ? state.live.services.filter(matches) : state.live.services);
  state.chosen ??= rows[0]?.service;
  const chosen = rowOf(state.chosen);
  const search = h("input", {
    type: "search",
    placeholder: "Filter by name, site, link or label",
    "aria-label": "Filter by name, site, link or label",
    value: state.filter,
    oninput: (event) => change({ filter: event.target.value }),
  });
  const list = [
    table(
      ["Service", "State", "#Margin", "#Limit in", "Ends", "Move"],
      rows.slice(0, ROWS_SHOWN).map((row) => line(row, row === chosen)),
    ),
    rows.length > ROWS_SHOWN && empty(`${rows.length - ROWS_SHOWN} more. Use the filter to find them.`),
  ];
  return [
    panel(
      "list",
      [count(rows.length, "service"), search],
      rows.length ? list : empty(wanted ? "No service matches." : "The config lists no services."),
    ),
    h("div.detail", chosen ? service(chosen) : panel("blank", "Service", empty("Choose a service."))),
  ];
}

function line(row, isChosen) {
  const { a, z } = state.network.services.get(row.service);
  const move = moveOf(row);
  return choice(
    "services",
    row.service,
    isChosen,
    row.service,
    h("td", conditionBadge(row)),
    h("td.number", decibels(row.margin_db)),
    h("td.number", duration(row.ttf_s)),
    h("td.dim", z === null ? a : `${a} › ${z}`),
    h("td", move ? phaseBadge(move) : !row.at_home && h("span.dim", "Away from home")),
  );
}

function service(row) {
  const { name, z, mode, priority } = state.network.services.get(row.service);
  const move = moveOf(row);
  const about = facts({
    Route: routeText(name, row.route) + (row.at_home ? "" : " (away from home)"),
    "IP link": row.drained && badge("warning", "Drained"),
    Standby: row.standby && routeText(name, row.standby),
    Alarms: row.alarms.map(words).join(", "),
    Move: move && [
      h("a", { href: address("restorations", move.restoration) }, move.restoration),
      " ",
      phaseBadge(move),
    ],
    Mode: mode ?? "Unknown, so only observed",
    "Looks like":
      row.looks_like && (row.class_differs ? badge("warning", `${row.looks_like}, not its class`) : row.looks_like),
    Slots: row.slots,
    Priority: z !== null && String(priority),
    Path: z === null ? "None known, so only watched" : words(row.ownership),
    "Changed by someone": row.intervention && badge("held", row.intervention),
    Differs: row.differs && badge("warning", words(row.differs)),
    Labels: labelText(row),
    "Not yet removed": row.leftovers && count(row.leftovers, "path"),
  });
  return [
    panel("about", [name, conditionBadge(row), z !== null && moveButtons(row)], about, move && decisions(move)),
    panel("atlas", "Route", networkMap("service", row)),
    panel("signal", "Signal", receivers(name)),
    panel("past", "Last 30 days", past(name)),
  ];
}

function past(service) {
  const [totals, margin] = ["availability", "margins"].map((route) => detail(route, { service }));
  const outages = detail("outages", { service, days: 30 }).value ?? [];
  if (!totals.value) return waiting(totals);
  const { availability, unknown_s } = totals.value[0];
  const line = (one) =>
    h("tr", h("td", clock(one.start_s, state.live.time_s)), h("td", duration(one.duration_s), one.ongoing && " so far"));
  return [
    facts({
      Available: availability !== null && `${(100 * availability).toFixed(3)}% of the time watched`,
      "Not watched": duration(unknown_s),
      "Margin at commissioning": decibels(margin.value?.[0]?.commissioned_db),
    }),
    outages.length ? table(["Outage", "Lasted"], outages.slice(-10).toReversed().map(line)) : empty("No outage."),
    action("Reset margin", {
      route: "reset_margin",
      body: { service },
      done: `${service} learns its margin anew.`,
      question: `Take the present levels of ${service} and its spans for normal?`,
    }),
  ];
}
