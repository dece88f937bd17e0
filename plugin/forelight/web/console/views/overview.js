// The view for the wall: how many are well, where the trouble is, and what waits for a person.

import { h } from "../dom.js";
import { clock, count, decibels, words } from "../format.js";
import { networkMap } from "../map.js";
import { badge, empty, icon, panel, serviceLink } from "../parts.js";
import { byUrgency, condition, routeText, rowOf } from "../services.js";
import { address, change, state } from "../state.js";
import { faultPanel } from "./faults.js";
import { incidentCard } from "./incidents.js";
import { moves } from "./moves.js";
import { receivers } from "./signal.js";

const LEVELS = { green: "ok", yellow: "warning", orange: "confirmed", red: "failed", silent: "ended", dark: "unknown", unsure: "unknown" };
const LEVEL_WORDS = { silent: "No samples", dark: "No light", unsure: "Sampled too slowly" };

let watched = null;

export function overview() {
  const row = focus();
  const open = state.live.incidents.filter((incident) => incident.closed_s === null);
  return [
    figures(),
    panel("atlas", ["Network", linkChooser()], networkMap("overview", row)),
    row &&
      panel(
        "signal",
        [["Signal of ", serviceLink(row.service)], h("span.dim.route", routeText(row.service, row.route))],
        receivers(row.service),
      ),
    h(
      "div.side",
      moves(),
      panel("open", "Open incidents", open.length ? open.map(incidentCard) : empty("None.")),
      state.live.vibration.length > 0 && vibration(),
      panel("activity", "Activity", activity()),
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

function figures() {
  const { services, restorations, devices, blind_devices } = state.live;
  const having = (...tones) => services.filter((row) => tones.includes(condition(row))).length;
  const unfinished = restorations.filter((row) => !row.finished);
  const held = unfinished.filter((row) => row.held_by).length;
  const blind = Object.keys(blind_devices).length;
  const margins = services.map((row) => row.margin_db).filter((margin) => margin !== null);
  const figure = (view, name, value, tone, whole) =>
    h(
      "a.figure",
      { href: address(view), class: value ? tone : "nothing" },
      h("strong", value, whole !== undefined && h("small", ` / ${whole}`)),
      h("span", tone && icon(tone), name),
    );
  return h(
    "div.figures",
    figure("services", "Healthy", having("ok"), "ok", services.length),
    figure("services", "At risk", having("warning", "confirmed"), "warning"),
    figure("services", "Failed", having("failed"), "failed"),
    figure("restorations", "Moving", unfinished.length - held, "moving"),
    figure("restorations", "Held", held, "held"),
    figure("services", "Lowest margin", decibels(margins.length ? Math.min(...margins) : null)),
    figure("services", "Devices heard", devices - blind, blind ? "warning" : null, devices),
  );
}

function linkChooser() {
  const link = state.network.links.get(state.link);
  const users = link ? state.live.services.filter((row) => row.route.includes(link.name)) : [];
  const length_km = Math.round(link?.spans.reduce((sum, span) => sum + span.length_km, 0));
  const showUsers = () => change({ filter: link.name });
  return h(
    "div.tools",
    link &&
      h(
        "span.dim",
        `${length_km} km, ${count(link.spans.length, "span")}, `,
        h("a", { href: address("services"), onclick: showUsers }, count(users.length, "service")),
      ),
    h(
      "select",
      {
        "aria-label": "Link",
        value: link?.name ?? "",
        onchange: (event) => change({ link: event.target.value, span: null }),
      },
      h("option", { value: "" }, "Choose a link"),
      [...state.network.links.keys()].sort().map((name) => h("option", { key: name, value: name }, name)),
    ),
  );
}

function vibration() {
  const rank = (sensor) => ["red", "orange", "dark", "unsure", "yellow", "silent", "green"].indexOf(sensor.level);
  const entry = ({ name, spans, level }) =>
    h(
      "li",
      { key: name, title: spans.join(", ") },
      h("span", name),
      badge(LEVELS[level], LEVEL_WORDS[level] ?? words(level)),
    );
  return panel(
    "vibration",
    "Vibration",
    h("ul.levels", state.live.vibration.toSorted((a, b) => rank(a) - rank(b)).map(entry)),
  );
}

function activity() {
  const entry = (event) => {
    const [area, what] = event.event.split(".");
    const headline = area === "operator" ? words(event.action) : words(`${area} ${event.phase ?? what}`);
    const subject = event.service ?? event.place ?? (event.subject !== area && event.subject);
    const about = [subject, event.kind ?? event.cause, event.reason].filter(Boolean).join(" · ");
    return h("li", h("time", clock(event.time, state.live.time_s)), h("span", headline, " ", h("span.dim", about)));
  };
  return state.live.events.length
    ? h("ol.log", { tabindex: 0, "aria-label": "Latest events" }, state.live.events.map(entry))
    : empty("Nothing yet.");
}
