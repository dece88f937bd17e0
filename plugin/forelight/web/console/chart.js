// One receiver's margin: its history, its limit, and the range in which the forecast expects it to get there.

import { levelStep, offsetLabel, ticks, timeStep } from "./axes.js";
import { h } from "./dom.js";
import { decibels, duration } from "./format.js";
import { drawing } from "./parts.js";

const EDGE = { left: 34, right: 12, top: 18, bottom: 22 };
const HISTORY_PER_FORECAST = 4;

/** The times count from now, which is `age_s` after the forecast was made. */
export function forecastText({ dark, ttf_s, ttf_low_s, ttf_high_s, margin_db, usual_margin_db }, age_s) {
  if (dark) return "No light";
  if (margin_db === null) return "No readings yet";
  if (margin_db < 0) return "Below the limit";
  if (ttf_s === null) {
    const fall_db = (usual_margin_db ?? margin_db) - margin_db;
    return fall_db >= 1 ? `${decibels(fall_db)} under its usual level` : "No failure in sight";
  }
  const left = (seconds) => duration(Math.max(seconds - age_s, 0));
  const range = ttf_high_s === null ? `${left(ttf_low_s)} or more` : `${left(ttf_low_s)} to ${left(ttf_high_s)}`;
  return `Limit in ${left(ttf_s)} (${range})`;
}

/** `name` tells charts of different sizes apart. Time zero is called `moment`, and is `age_s` after the last reading. */
export function marginChart(name, evidence, moment = "now", age_s = 0) {
  const label = `Margin of ${evidence.subject} at its last reading: ${decibels(evidence.margin_db)}.`;
  return drawing(name, { class: "chart", "aria-label": label }, (width, height) =>
    draw(evidence, moment, age_s, width, height),
  );
}

function draw(evidence, moment, unread_s, width, height) {
  const { margin_db, usual_margin_db, ttf_s, ttf_low_s, ttf_high_s } = evidence;
  const hasForecast = ttf_s !== null && margin_db > 0 && !evidence.dark;
  const known_s = evidence.time_s - (evidence.history[0]?.[0] ?? evidence.time_s);
  const read_s = Math.max(
    60,
    hasForecast ? Math.min(known_s, Math.max(HISTORY_PER_FORECAST * ttf_s, 300 * evidence.period_s)) : known_s,
  );
  const past_s = read_s + unread_s;
  const ahead_s = hasForecast
    ? Math.min(Math.max(1.1 * (ttf_high_s ?? 2 * ttf_s), past_s / 5), 3 * past_s)
    : past_s / 12;
  const points = evidence.history
    .map(([time_s, level]) => [time_s - evidence.time_s - unread_s, level])
    .filter(([age_s]) => age_s >= -past_s);
  const levels = [0, usual_margin_db, ...points.map(([, level]) => level)].filter((level) => level !== null);
  const high = Math.max(...levels, 2) * 1.12;
  const low = Math.min(...levels, 0) - 0.16 * high;
  const [left, right, bottom] = [EDGE.left, width - EDGE.right, height - EDGE.bottom];
  const x = (age_s) => left + ((age_s + past_s) / (past_s + ahead_s)) * (right - left);
  const y = (level) => EDGE.top + ((high - level) / (high - low)) * (bottom - EDGE.top);
  const across = (kind, level) => h(`line.${kind}`, { x1: left, x2: right, y1: y(level), y2: y(level) });
  // Where a straight fall to the limit in `seconds` ends, or leaves the chart.
  const reach = (seconds) =>
    `${x(Math.min(seconds ?? ahead_s, ahead_s) - unread_s)},${y(margin_db * Math.max(1 - ahead_s / (seconds ?? Infinity), 0))}`;
  const lit = points.map(([age_s, level], index) =>
    level === null
      ? ""
      : `${(points[index - 1]?.[1] ?? null) === null ? "M" : "L"}${x(age_s).toFixed(1)},${y(level).toFixed(1)}`,
  );
  const dark = points.map(([age_s, level], index) =>
    level === null
      ? `M${x(points[index - 1]?.[0] ?? age_s)},${EDGE.top}H${x(age_s)}V${bottom}H${x(points[index - 1]?.[0] ?? age_s)}z`
      : "",
  );
  const step_s = timeStep(x);
  const latest = `${x(-unread_s)},${y(margin_db ?? 0)}`;
  return [
    h("rect.under", { x: left, width: Math.max(right - left, 0), y: y(0), height: Math.max(bottom - y(0), 0) }),
    ticks(low, high, levelStep(y)).map((level) => [
      across("grid", level),
      h("text.end", { x: left - 6, y: y(level) + 4 }, level),
    ]),
    ticks(-past_s, ahead_s * 0.9, step_s).map((age_s) =>
      h("text.middle", { x: x(age_s), y: height - 6 }, age_s ? offsetLabel(age_s, step_s) : moment),
    ),
    h("text", { x: 4, y: 10 }, "dB of margin"),
    h("path.unread", { d: `M${x(-unread_s)},${EDGE.top}H${x(0)}V${bottom}H${x(-unread_s)}z` }),
    h("path.dark", { d: dark.join("") }),
    usual_margin_db !== null && [
      across("usual", usual_margin_db),
      h("text.end", { x: right, y: y(usual_margin_db) - 5 }, "usual"),
    ],
    across("limit", 0),
    h("text.limit", { x: left + 6, y: y(0) - 5 }, `limit: ${evidence.limit_db} dB OSNR`),
    h("line.now", { x1: x(0), x2: x(0), y1: EDGE.top, y2: bottom }),
    hasForecast && [
      h("polygon.range", {
        points: `${latest} ${reach(ttf_low_s)} ${reach(Math.max(ttf_low_s, Math.min(ttf_high_s ?? ahead_s, ahead_s)))} ${reach(ttf_high_s)}`,
      }),
      h("polyline.forecast", { points: `${latest} ${reach(ttf_s)}` }),
    ],
    h("path.history", { d: lit.join("") }),
    margin_db !== null && !evidence.dark && h("circle.latest", { cx: x(-unread_s), cy: y(margin_db), r: 3.5 }),
  ];
}
