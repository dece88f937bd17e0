// The latest alarms, and the evidence behind one of them.

import { action } from "../actions.js";
import { marginChart } from "../chart.js";
import { h } from "../dom.js";
import { clock, count, duration, words } from "../format.js";
import { badge, choice, empty, facts, panel, serviceLinks, table, waiting } from "../parts.js";
import { alarmTone, presentText, rowOf } from "../services.js";
import { detail, state } from "../state.js";

const VERDICTS = { right: "Right", false: "False alarm", unsure: "Unsure" };

function alarmBadge({ stage, kind, subject, standing }) {
  if (standing) return badge(alarmTone(stage, kind), `${words(kind)}, ${stage}`);
  const goesOn = state.live.alarms.some((later) => later.standing && later.subject === subject && later.kind === kind);
  return badge("ended", `${words(kind)}, ${goesOn ? "superseded" : "ended"}`);
}

export function alarmTable(alarms) {
  if (!alarms.length) return empty("No alarm has been raised.");
  return table(["Time", "Alarm", "Service", "Verdict"], alarms.map(line));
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

export function alarm(which) {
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
  const listed = state.live.alarms.find((entry) => entry.alarm === id);
  const row = services.length === 1 && rowOf(services[0]);
  const ago = duration(Math.max(state.live.time_s - alarm.time_s, 0));
  const shares = Object.entries(explanation?.contributions ?? {});
  return [
    panel(
      "about",
      [`Alarm ${id}: ${alarm.stage}`, listed ? alarmBadge(listed) : words(alarm.kind)],
      h(
        "p.lead",
        h("span.dim", `${ago} ago: `),
        h("q", explanation?.sentence ?? alarm.details.reason ?? words(alarm.kind)),
      ),
      row && h("p.lead", h("span.dim", "Now: "), presentText(row)),
      facts({
        At: alarm.subject,
        Raised: clock(alarm.time_s, state.live.time_s),
        Services: services.length > 0 && serviceLinks(services),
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
