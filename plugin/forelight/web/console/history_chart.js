// Measurements over a period: the mean as a line, the lowest and highest as a band, and outages behind them.

import { levelStep, ticks, timeLabel, timeStep } from "./axes.js";
import { h } from "./dom.js";
import { clock, DAY_S } from "./format.js";
import { drawing, empty, waiting } from "./parts.js";
import { bounds, pastDetail } from "./period.js";
import { change, state } from "./state.js";

const EDGE = { left: 40, right: 14, top: 20, bottom: 22 };
const UNITS = { margin_db: "dB of margin", span_loss_db: "dB of loss", laser_current_ma: "mA of laser current" };
const POINTS = 600;
const BIN_S = 900;
const HOUR_S = 3600;
const IN_FULL_UP_TO_DAYS = 0.25;
const STEPS_IN_A_GAP = 3;
const LIMIT_NEAR_DB = 3;
const LEAST_DRAG = 8;
const COLOURS = 6;

// In pixels: where the pointer is, and where a drag began.
let pointer = null;

/** Of a service, receiver, span or link. A short period shows each reading, where those are still kept. */
export function measuredChart(query, period, options) {
  const ask = (in_full) => pastDetail("measurements", { ...query, ...period, in_full, points: POINTS });
  const answers = [ask(false), ...(period.days <= IN_FULL_UP_TO_DAYS ? [ask(true)] : [])];
  const missing = answers.find((answer) => !answer.value);
  if (missing) return waiting(missing);
  const [bins, readings = []] = answers.map((answer) => answer.value);
  const lines = bins.map((series) => {
    const recent = pointsOf(readings.find(({ subject }) => subject === series.subject));
    const earlier = pointsOf(series).filter(({ time_s }) => !(time_s + BIN_S > recent[0]?.time_s));
    return {
      subject: series.subject,
      runs: [...runsOf(earlier, Math.max(HOUR_S, (period.days * DAY_S) / POINTS)), ...runsOf(recent)],
    };
  });
  return historyChart(lines, bins[0]?.quantity, bounds(period), options);
}

const pointsOf = (series) =>
  (series?.time_s ?? []).map((time_s, at) => ({
    time_s,
    low: series.minimum[at],
    mean: series.mean[at],
    high: series.maximum[at],
  }));

/** Splits points where readings are missing, so that no line crosses a time that nobody saw. */
export function runsOf(points, longestStep_s = Infinity) {
  const steps_s = points.slice(1).map((point, at) => point.time_s - points[at].time_s);
  const median_s = steps_s.toSorted((one, other) => one - other)[Math.floor((steps_s.length - 1) / 2)];
  const usual_s = Math.min(median_s, longestStep_s);
  const starts = [...points.keys()].filter((at) => at === 0 || steps_s[at - 1] > STEPS_IN_A_GAP * usual_s);
  return starts.map((start, index) => points.slice(start, starts[index + 1]));
}

/** With `onSelect`, a drag across the chart chooses a shorter period. */
export function historyChart(lines, quantity, [since_s, until_s], { outages = [], onSelect } = {}) {
  const points = lines.flatMap(({ runs }) => runs.flat());
  if (!points.length) return empty("Nothing was recorded in this period.");
  const low = points.reduce((least, point) => Math.min(least, point.low), Infinity);
  const high = points.reduce((most, point) => Math.max(most, point.high), -Infinity);
  const view = { since_s, until_s, low, high, quantity };
  const label = `${UNITS[quantity]}, between ${low.toFixed(1)} and ${high.toFixed(1)}`;
  const key = ({ subject }, index) => h("span", h("span.swatch", { class: colour(index) }), subject);
  return h(
    "figure.measured",
    drawing(`history ${state.view}`, { class: "chart", "aria-label": label }, (width, height) => {
      const scales = scalesOf(view, width, height);
      return [drawPast(lines, outages, view, scales), drawPointer(lines, scales, onSelect)];
    }),
    h("figcaption.key", lines.map(key)),
  );
}

const colour = (index) => `series-${index % COLOURS}`;

function scalesOf({ since_s, until_s, low, high, quantity }, width, height) {
  const least = quantity === "margin_db" && low < LIMIT_NEAR_DB ? Math.min(low, 0) : low;
  const room = Math.max(0.08 * (high - least), 0.3);
  const [floor, ceiling] = [least - room, high + room];
  const [left, right, top, bottom] = [EDGE.left, width - EDGE.right, EDGE.top, height - EDGE.bottom];
  const pixelsPerSecond = (right - left) / (until_s - since_s);
  const x = (time_s) => left + (time_s - since_s) * pixelsPerSecond;
  return {
    ...{ left, right, top, bottom, floor, ceiling, x },
    within: (time_s) => Math.min(Math.max(x(time_s), left), right),
    y: (level) => top + ((ceiling - level) / (ceiling - floor)) * (bottom - top),
    timeAt: (pixel) => since_s + (pixel - left) / pixelsPerSecond,
  };
}

function drawPast(lines, outages, { since_s, until_s, quantity }, scales) {
  const { left, right, top, bottom, floor, ceiling, x, y, within } = scales;
  const step_s = timeStep(x, 80);
  const across = (kind, level) => h(`line.${kind}`, { x1: left, x2: right, y1: y(level), y2: y(level) });
  const along = (run, field) => run.map((point) => `${within(point.time_s).toFixed(1)},${y(point[field]).toFixed(1)}`);
  const outage = ({ start_s, duration_s }) => {
    const width = Math.max(within(start_s + duration_s) - within(start_s), 2);
    return h("rect.dark", { x: within(start_s), width, y: top, height: Math.max(bottom - top, 0) });
  };
  return [
    h("text", { x: 4, y: 11 }, UNITS[quantity]),
    ticks(floor, ceiling, levelStep(y)).map((level) => [
      across("grid", level),
      h("text.end", { x: left - 6, y: y(level) + 4 }, level),
    ]),
    ticks(since_s, scales.timeAt(right - 20), step_s).map((time_s) =>
      h("text.middle", { x: x(time_s), y: bottom + 16 }, timeLabel(time_s, step_s)),
    ),
    outages.filter(({ start_s, duration_s }) => start_s <= until_s && start_s + duration_s >= since_s).map(outage),
    quantity === "margin_db" && floor < 0 && ceiling > 0 && across("limit", 0),
    lines.map(({ runs }, index) =>
      h(
        "g",
        { class: colour(index) },
        h("path.band", { d: runs.map((run) => `M${along(run, "high")} ${along(run, "low").reverse()}z`).join("") }),
        h("path.mean", { d: runs.map((run) => `M${along(run, "mean")}h0`).join("") }),
      ),
    ),
  ];
}

function drawPointer(lines, { left, right, top, bottom, timeAt }, onSelect) {
  const height = Math.max(bottom - top, 0);
  const pixelOf = (event) => event.clientX - event.currentTarget.ownerSVGElement.getBoundingClientRect().x;
  const point = (now) => {
    pointer = now;
    change();
  };
  const dragged = pointer?.from && Math.abs(pointer.at - pointer.from) >= LEAST_DRAG && [pointer.from, pointer.at];
  const surface = h("rect.surface", {
    ...{ x: left, width: Math.max(right - left, 0), y: top, height },
    onpointerdown: (event) => point({ at: pixelOf(event), from: onSelect && pixelOf(event) }),
    onpointermove: (event) => point({ ...pointer, at: pixelOf(event) }),
    onpointerleave: () => point(null),
    onpointerup: () => {
      if (dragged) onSelect(timeAt(Math.min(...dragged)), timeAt(Math.max(...dragged)));
      point(null);
    },
  });
  if (!pointer) return surface;
  const reach_s = timeAt(LEAST_DRAG) - timeAt(0);
  const gap_s = ({ time_s }) => Math.abs(time_s - timeAt(pointer.at));
  const nearest = ({ runs }) =>
    runs.flat().reduce((best, one) => (!best || gap_s(one) < gap_s(best) ? one : best), null);
  const values = lines.map(nearest).map((one) => (one && gap_s(one) <= reach_s ? one.mean.toFixed(2) : "–"));
  return [
    dragged &&
      h("rect.selected", { x: Math.min(...dragged), width: Math.abs(dragged[1] - dragged[0]), y: top, height }),
    h("line.now", { x1: pointer.at, x2: pointer.at, y1: top, y2: bottom }),
    h("text.end.readout", { x: right, y: 11 }, `${clock(timeAt(pointer.at), state.live.time_s)}: ${values.join(", ")}`),
    surface,
  ];
}
