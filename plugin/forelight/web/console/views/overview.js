// The view for the wall: how many are well, where the trouble is, and what waits for a person.

import { h } from "../dom.js";
import { clock, count, words } from "../format.js";
import { linkChooser, networkMap } from "../map.js";
import { isUnderWay } from "../marks.js";
import { badge, empty, link, panel, serviceLink } from "../parts.js";
import { byUrgency, routeText, rowOf } from "../services.js";
import { address, change, state, visit } from "../state.js";
import { faultPanel } from "./faults.js";
import { figures } from "./figures.js";
import { incidentCard } from "./incidents.js";
import { moves } from "./moves.js";
import { receivers } from "./signal.js";

// The worst first.
const LEVELS = {
  red: "failed",
  orange: "confirmed",
  dark: "unknown",
  unsure: "unknown",
  yellow: "warning",
  silent: "ended",
};
const LEVEL_WORDS = { silent: "No samples", dark: "No light", unsure: "Sampled too slowly" };

let watched = null;

export function overview() {
  const row = focus();
  const open = state.live.incidents.filter((incident) => incident.closed_s === null);
  return [
    figures(),
    h(
      "div.side",
      moves(),
      panel("open", "Open incidents", open.length ? open.map(incidentCard) : empty("None.")),
      outOfService(),
      state.live.vibration.length > 0 && vibration(),
      panel("activity", "Activity", activity()),
    ),
    panel("network", ["Network", linkTools()], networkMap("overview", { row })),
    row &&
      panel(
        "signal",
        [["Signal of ", serviceLink(row.service)], h("span.dim.route", routeText(row.service, row.route))],
        receivers(row.service),
      ),
    state.session.emulated && faultPanel(row),
  ];
}

/** The service in the worst state. It stays in view when the trouble is over, so that its new route can be seen. */
function focus() {
  const [worst] = byUrgency([rowOf(watched), ...state.live.services].filter(Boolean));
  watched = worst?.service;
  return worst;
}

function linkTools() {
  const chosen = state.network.links.get(state.link);
  const choose = (name) => change({ link: name, span: null });
  return h("div.tools", chosen && aboutLink(chosen), linkChooser(state.link, choose));
}

function aboutLink({ name, spans }) {
  const length_km = Math.round(spans.reduce((sum, span) => sum + span.length_km, 0));
  const group = { name: `On ${name}`, has: (row) => row.route.includes(name) };
  const users = count(state.live.services.filter(group.has).length, "service");
  return h(
    "span.dim",
    `${length_km} km, ${count(spans.length, "span")}, `,
    h("a", { href: address("services"), onclick: () => visit("services", { group }) }, users),
    ", ",
    link("history", name, "history"),
  );
}

function outOfService() {
  const { cut_spans, maintenances, drains } = state.live;
  const entries = [
    ...cut_spans.map((span) => [span, badge("failed", "Cut")]),
    ...maintenances
      .filter(isUnderWay)
      .map((work) => [
        link("planned-work", work.name, work.places.join(", ")),
        badge("held", `Planned work, ${work.phase}`),
      ]),
    ...Object.keys(drains).map((service) => [serviceLink(service), badge("held", "Drained")]),
  ];
  const entry = ([name, status]) => h("li", h("span", name), status);
  return entries.length > 0 && panel("closed", "Out of service", h("ul.levels", entries.map(entry)));
}

function vibration() {
  const sensors = state.live.vibration;
  const rank = (sensor) => Object.keys(LEVELS).indexOf(sensor.level);
  const loud = sensors.filter(({ level }) => level !== "green").sort((one, other) => rank(one) - rank(other));
  const entry = ({ name, spans, level }) =>
    h(
      "li",
      { key: name, title: spans.join(", ") },
      h("span", name),
      badge(LEVELS[level], LEVEL_WORDS[level] ?? words(level)),
    );
  const quiet = h("span.dim", `${sensors.length - loud.length} of ${count(sensors.length, "sensor")} quiet`);
  return panel("vibration", ["Vibration", quiet], loud.length > 0 && h("ul.levels", loud.map(entry)));
}

function activity() {
  const entry = (event) => {
    const [area, what] = event.event.split(".");
    const headline = area === "operator" ? words(event.action) : words(`${area} ${event.phase ?? what}`);
    const subject =
      event.service ?? (area === "incident" ? event.place : null) ?? (event.subject !== area && event.subject);
    const about = [subject, event.kind ?? event.cause, event.reason].filter(Boolean).join(" · ");
    return h("li", h("time", clock(event.time, state.live.time_s)), h("span", headline, " ", h("span.dim", about)));
  };
  return state.live.events.length ? h("ol.log", state.live.events.map(entry)) : empty("Nothing yet.");
}
