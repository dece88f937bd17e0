// Every service in a table, and one of them in full.

import { action } from "../actions.js";
import { h } from "../dom.js";
import { count, decibels, duration, words } from "../format.js";
import { filterBox, filtered, longTable, sorted } from "../lists.js";
import { networkMap } from "../map.js";
import { badge, choice, details, empty, facts, link, panel, phaseBadge, waiting } from "../parts.js";
import { pastDetail } from "../period.js";
import {
  byUrgency,
  condition,
  CONDITIONS,
  hasNoWayRound,
  labelTexts,
  routeText,
  rowOf,
  searchWords,
  urgency,
} from "../services.js";
import { change, state, visit } from "../state.js";
import { decisions, holdNote, moveButtons } from "./decisions.js";
import { availability, outageTable } from "./history.js";
import { receivers } from "./signal.js";

const PAST_DAYS = 30;
const OUTAGES_SHOWN = 5;
const COLUMNS = {
  Service: (row) => row.service,
  State: urgency,
  "#Margin": (row) => row.margin_db,
  "#Limit in": (row) => row.ttf_s,
  Ends: null,
  Note: null,
};

const moveOf = (row) => state.live.restorations.find((move) => move.restoration === row.restoration);
const conditionBadge = (row) => badge(condition(row), CONDITIONS[condition(row)]);

export function services() {
  const { group, live } = state;
  const found = filtered(group ? live.services.filter(group.has) : live.services, searchWords);
  const rows = sorted(COLUMNS, byUrgency(found));
  state.chosen ??= rows[0]?.service;
  const leaveGroup =
    group && h("button.chip", { title: "Show all", onclick: () => change({ group: null }) }, `${group.name} ×`);
  const none = empty(live.services.length ? "No service matches." : "The config lists no services.");
  return [
    panel(
      "list",
      [count(rows.length, "service"), leaveGroup, filterBox("Filter by name, site, link or label")],
      rows.length ? longTable(COLUMNS, rows, line) : none,
    ),
    details(rows.includes(rowOf(state.chosen)) ? service(rowOf(state.chosen)) : panel("blank", "Service", unlisted())),
  ];
}

/** Its buttons go with its row, and no other service's slide under the pointer. */
function unlisted() {
  const { chosen } = state;
  if (!rowOf(chosen)) return empty(chosen ? `There is no service ${chosen}.` : "Choose a service.");
  const show = h("button", { onclick: () => visit("services", { chosen }) }, "Show it");
  return empty([`${chosen} does not match the filter. `, show]);
}

function line(row) {
  const { a, z } = state.network.services.get(row.service);
  const ends = z === null ? a : `${a} › ${z}`;
  return choice(
    "services",
    row.service,
    row.service === state.chosen,
    row.service,
    h("td", conditionBadge(row)),
    h("td.number", decibels(row.margin_db)),
    h("td.number", duration(row.ttf_s || null)),
    h("td.dim.ends", { title: ends }, ends),
    h("td", note(row)),
  );
}

function note(row) {
  const move = moveOf(row);
  if (move) return phaseBadge(move);
  if (row.intervention) return badge("held", "Left alone");
  if (row.waiting) return badge("held", "Move rejected");
  if (row.drained) return badge("held", "Drained");
  if (hasNoWayRound(row)) return badge("warning", "No way round");
  return !row.at_home && h("span.dim", "Away from home");
}

function service(row) {
  const { name, z, mode, priority } = state.network.services.get(row.service);
  const move = moveOf(row);
  const about = facts({
    Route: routeText(name, row.route) + (row.at_home ? "" : " (away from home)"),
    "Way round":
      hasNoWayRound(row) && badge("warning", `None without ${state.live.without_way_round[name].join(", ")}`),
    "IP link": row.drained && badge("held", "Drained"),
    Standby: row.standby && routeText(name, row.standby),
    Alarms: row.alarms.map(words).join(", "),
    Move: move && [link("restorations", move.restoration), " ", phaseBadge(move)],
    Mode: mode ?? "Unknown, so only observed",
    "Looks like":
      row.looks_like && (row.class_differs ? badge("warning", `${row.looks_like}, not its class`) : row.looks_like),
    Slots: row.slots,
    Priority: z !== null && String(priority),
    Path: z === null ? "None known, so only watched" : words(row.ownership),
    "Changed by someone": row.intervention && badge("held", row.intervention),
    Differs: row.differs && badge("warning", words(row.differs)),
    Labels: labelTexts(row).join(", "),
    "Not yet removed": row.leftovers && count(row.leftovers, "path"),
  });
  return [
    panel("about", [name, conditionBadge(row), z !== null && moveButtons(row)], about, holdNote(row), decisions(move)),
    panel("signal", "Signal", receivers(name)),
    panel("network", "Route", networkMap("service", { row })),
    z !== null && panel("summary", [`Last ${PAST_DAYS} days`, link("history", name, "History")], past(name)),
  ];
}

function past(service) {
  const [totals, outages] = ["availability", "outages"].map((route) => pastDetail(route, { service, days: PAST_DAYS }));
  const commissioned_db = pastDetail("margins", { service }).value?.[0]?.commissioned_db;
  if (!totals.value) return waiting(totals);
  return [
    availability(totals.value[0], { "Margin at commissioning": decibels(commissioned_db) }),
    outages.value ? outageTable(outages.value.slice(-OUTAGES_SHOWN)) : waiting(outages),
    empty(
      action("Reset margin", {
        route: "reset_margin",
        body: { service },
        done: `${service} learns its margin anew.`,
        question: `Take the present levels of ${service} and its spans for normal?`,
      }),
    ),
  ];
}
