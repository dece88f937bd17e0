// Incidents with their cause and place, the alarms, and the evidence behind one of them.

import { action } from "../actions.js";
import { marginChart } from "../chart.js";
import { h } from "../dom.js";
import { clock, count, words } from "../format.js";
import { badge, choice, empty, facts, panel, serviceLink, table, waiting } from "../parts.js";
import { alarmTone } from "../services.js";
import { detail, state } from "../state.js";

const SERVICES_NAMED = 6;
const VERDICTS = { right: "Right", false: "False alarm", unsure: "Unsure" };

const alarmBadge = ({ stage, kind }) => badge(alarmTone(stage, kind), `${words(kind)}, ${stage}`);

export function incidents() {
  const { incidents, alarms } = state.live;
  const isOpen = (incident) => incident.closed_s === null;
  const ordered = incidents.toSorted((one, other) => isOpen(other) - isOpen(one) || other.opened_s - one.opened_s);
  state.chosen ??= alarms[0] && String(alarms[0].alarm);
  const list = table(["Time", "Alarm", "Service", "Verdict"], alarms.map(line));
  return [
    h(
      "div.lists",
      panel(
        "all",
        "Incidents",
        ordered.length ? ordered.map(incidentCard) : empty("None. Alarms with a common cause are gathered here."),
      ),
      panel("list", "Alarms", alarms.length ? list : empty("No alarm has been raised.")),
    ),
    h(
      "div.detail",
      state.chosen
        ? alarm(state.chosen)
        : panel("blank", "Evidence", empty("An alarm's readings and reasons appear here.")),
    ),
  ];
}

export function incidentCard({ name, state: stage, opened_s, closed_s, cause, place, sure, reason, services }) {
  const when = (time_s) => clock(time_s, state.live.time_s);
  const named = services.slice(0, SERVICES_NAMED).map((service, index) => [index > 0 && ", ", serviceLink(service)]);
  return h(
    "article.card",
    { key: name },
    h(
      "h3",
      h("span", cause === "unsure" ? "Unknown cause" : words(cause), place && ` at ${place}`),
      badge(closed_s !== null ? "ok" : stage === "open" ? "confirmed" : "warning", words(stage)),
    ),
    h("p", reason),
    h(
      "p.dim",
      closed_s === null ? `Since ${when(opened_s)}` : `${when(opened_s)} to ${when(closed_s)}`,
      !sure && " · not certain",
      services.length > 0 && [" · ", named],
      services.length > SERVICES_NAMED && ` and ${services.length - SERVICES_NAMED} more`,
    ),
    closed_s === null &&
      action("Close", {
        route: "close_incident",
        body: { name },
        done: `Closed ${name}.`,
        question: "Close this incident, though there is no evidence of its repair?",
      }),
  );
}

function line(entry) {
  const number = String(entry.alarm);
  return choice(
    "incidents",
    number,
    number === state.chosen,
    clock(entry.time, state.live.time_s),
    h("td", alarmBadge(entry)),
    h("td", entry.services.length > 2 ? count(entry.services.length, "service") : entry.services.join(", ")),
    h("td.dim", VERDICTS[entry.verdict] ?? "–"),
  );
}

function alarm(which) {
  const found = detail("alarm", { which });
  if (!found.value) return panel("blank", "Evidence", waiting(found));
  const { id, alarm, services, evidence, explanation, verdict } = found.value;
  const judge = ([value, label]) =>
    action(label, {
      route: "judge",
      body: { which, verdict: value },
      done: `Alarm ${id}: ${label.toLowerCase()}.`,
      "aria-pressed": String(verdict === value),
    });
  const shares = Object.entries(explanation?.contributions ?? {});
  return [
    panel(
      "about",
      [`Alarm ${id}`, alarmBadge(alarm)],
      h("p.lead", explanation?.sentence ?? alarm.details.reason),
      facts({
        At: alarm.subject,
        Raised: clock(alarm.time_s, state.live.time_s),
        Services: services.map((service, index) => [index > 0 && ", ", serviceLink(service)]),
        Mode: evidence?.mode,
      }),
      h("div.buttons", { key: id }, h("span.dim", "Was a failure really coming?"), Object.entries(VERDICTS).map(judge)),
    ),
    evidence && panel("evidence", "What was known then", marginChart("evidence", evidence, "alarm")),
    shares.length > 0 && panel("reasons", "What moved the forecast", contributions(shares)),
  ];
}

function contributions(shares) {
  const strongest = Math.max(...shares.map(([, value]) => Math.abs(value)), 1e-9);
  const share = ([name, value]) => {
    const width = (Math.abs(value) / strongest) * 50;
    const bar = h("rect", {
      class: value < 0 ? "sooner" : "later",
      x: `${value < 0 ? 50 - width : 50}%`,
      width: `${width}%`,
      y: 2,
      height: 12,
    });
    const drawn = h("svg.bar", { "aria-hidden": "true" }, bar, h("line", { x1: "50%", x2: "50%", y2: 16 }));
    return h("tr", h("td", words(name)), h("td.wide", drawn), h("td.number", value.toFixed(2)));
  };
  return table(["Reading", "‹ Failure sooner · later ›", "#SHAP"], shares.map(share));
}
