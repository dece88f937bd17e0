// Incidents with their cause and place, and the story of one: who was down, what moved, and when.

import { action, downloadButton } from "../actions.js";
import { read } from "../api.js";
import { h } from "../dom.js";
import { clock, count, duration, words } from "../format.js";
import { historyChart, runsOf } from "../history_chart.js";
import { paged } from "../lists.js";
import { networkMap } from "../map.js";
import { looksRepaired } from "../marks.js";
import {
  badge,
  choice,
  details,
  empty,
  facts,
  link,
  panel,
  phaseBadge,
  serviceLinks,
  serviceLink,
  table,
  waiting,
} from "../parts.js";
import { detail, state } from "../state.js";
import { alarm, alarmTable } from "./alarms.js";

const SERVICES_NAMED = 6;
const STORY_FRESH_S = 2;

const when = (time_s) => clock(time_s, state.live.time_s);
const isOpen = (incident) => incident.closed_s === null;
const title = ({ cause, place }) => [cause === "unsure" ? "Unknown cause" : words(cause), place && ` at ${place}`];

function incidentBadge(incident) {
  if (!isOpen(incident)) return badge("ok", words(incident.state));
  if (looksRepaired(incident)) return badge("ok", "Looks repaired");
  if (incident.state !== "open") return badge("warning", words(incident.state));
  return badge(incident.cause === "cut" ? "failed" : "confirmed", "Open");
}

export function incidents() {
  const { incidents, alarms } = state.live;
  const ordered = incidents.toSorted((one, other) => isOpen(other) - isOpen(one) || other.opened_s - one.opened_s);
  state.chosen ??= ordered[0]?.name ?? (alarms[0] && String(alarms[0].alarm));
  const list = (shown) => table(["Incident", "State", "Since", "#Services"], shown.map(line));
  const none = empty("None. Alarms with a common cause are gathered here.");
  const chosen = /^\d+$/.test(state.chosen) ? alarm : story;
  return [
    h(
      "div.lists",
      panel("all", "Incidents", ordered.length ? paged(ordered, list) : none),
      panel("list", "Alarms", alarmTable(alarms)),
    ),
    details(state.chosen ? chosen(state.chosen) : panel("blank", "Evidence", empty("Nothing has happened yet."))),
  ];
}

function line(incident) {
  return choice(
    "incidents",
    incident.name,
    incident.name === state.chosen,
    title(incident),
    h("td", incidentBadge(incident)),
    h("td", when(incident.opened_s)),
    h("td.number", incident.services.length),
  );
}

export function incidentCard(incident) {
  const { name, opened_s, sure, services, moves } = incident;
  const more = services.length - SERVICES_NAMED;
  return h(
    "article.card",
    { key: name },
    h("h3", link("incidents", name, title(incident)), incidentBadge(incident)),
    h("p", evidence(incident)),
    h(
      "p.dim",
      `Since ${when(opened_s)}`,
      !sure && " · not certain",
      services.length > 0 && [" · ", serviceLinks(services.slice(0, SERVICES_NAMED))],
      more > 0 && [" ", link("incidents", name, `and ${more} more`)],
      moves.length > 0 && [" · ", link("incidents", name, count(moves.length, "move"))],
    ),
  );
}

/** Its reason is renewed only while a service feels the fault. */
const evidence = ({ state: stage, reason }) => (stage === "open" ? reason : `At the time: ${reason}`);

function story(name) {
  const found = detail("incident", { name }, STORY_FRESH_S);
  if (!found.value) return panel("blank", "Incident", waiting(found));
  const { incident, until_s, timeline, tolls, moves, margins_db } = found.value;
  const total = (field) => duration(tolls.reduce((sum, toll) => sum + toll[field], 0));
  const about = facts({
    Began: when(incident.opened_s),
    "Traffic restored": incident.restored_s !== null && when(incident.restored_s),
    Ended: !isOpen(incident) && [when(until_s), incident.closed_by && ` by ${incident.closed_by}`],
    "Down, all together": total("down_s"),
    "Without Forelight (estimate)": total("estimated_s"),
    "May lie on": !incident.sure && incident.spans.join(", "),
  });
  const buttons = h(
    "div.buttons",
    { key: name },
    downloadButton("Report", `${name}.html`, () => read("incident_report", { name })),
    isOpen(incident) &&
      action("Close", {
        route: "close_incident",
        body: { name },
        done: `Closed ${name}.`,
        question: "Close this incident, though there is no evidence of its repair?",
      }),
  );
  const moment = ({ time, what }) => h("li", h("time", when(time)), h("span", what));
  return [
    panel("about", [title(incident), incidentBadge(incident), buttons], h("p.lead", evidence(incident)), about),
    panel("tolls", count(tolls.length, "service"), tolls.length ? tollTable(tolls, moves) : empty("None has felt it.")),
    margins(margins_db),
    panel("network", "Place", networkMap("incident", { outlined: incident.spans })),
    panel(
      "timeline",
      "Timeline",
      paged(timeline, (shown) => h("ol.log", shown.map(moment))),
    ),
  ];
}

function tollTable(tolls, moves) {
  const movesOf = Map.groupBy(moves, (move) => move.service);
  const present = (move) => state.live.restorations.find((row) => row.restoration === move.restoration) ?? move;
  const moveLink = (move) => h("div", link("restorations", move.restoration, phaseBadge(present(move))));
  const line = ({ service, down_s, estimated_s, basis }) =>
    h(
      "tr",
      h("td", serviceLink(service)),
      h("td.number", duration(down_s)),
      h("td.number.dim", { title: basis }, duration(estimated_s)),
      h("td", movesOf.get(service)?.map(moveLink) ?? "–"),
    );
  const worstFirst = tolls.toSorted((one, other) => other.down_s - one.down_s);
  return paged(worstFirst, (shown) => table(["Service", "#Down", "#Without Forelight", "Moves"], shown.map(line)));
}

function margins(margins_db) {
  const lit = (points) =>
    points.filter(([, level]) => level !== null).map(([time_s, mean]) => ({ time_s, mean, low: mean, high: mean }));
  const lines = Object.entries(margins_db).map(([subject, points]) => ({ subject, runs: runsOf(lit(points)) }));
  const times_s = Object.values(margins_db).flatMap((points) => points.map(([time_s]) => time_s));
  const period = [Math.min(...times_s), Math.max(...times_s) + 1];
  return times_s.length > 0 && panel("past", "Margins", historyChart(lines, "margin_db", period));
}
