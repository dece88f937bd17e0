// Where the charts put their ticks, and what they call them.

import { DAY_S, isRealTime } from "./format.js";

const TIME_STEPS_S = [10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600].concat(
  [1, 2, 7, 14, 30, 60, 120, 365, 3650].map((days) => days * DAY_S),
);
const LEVEL_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100];
const MOST_TICKS = 50;

/** The least steps that leave room for the labels, on a scale that gives pixels. */
export const levelStep = (y) => LEVEL_STEPS.find((step) => y(0) - y(step) >= 22) ?? LEVEL_STEPS.at(-1);
export const timeStep = (x, room = 62) => TIME_STEPS_S.find((step) => x(step) - x(0) >= room) ?? TIME_STEPS_S.at(-1);

export function ticks(low, high, step) {
  const first = Math.ceil(low / step);
  const length = Math.min(Math.floor(high / step) - first + 1, MOST_TICKS);
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toFixed(1)));
}

export function offsetLabel(offset_s, step_s) {
  const [unit, size] = [
    ["d", DAY_S],
    ["h", 3600],
    ["min", 60],
  ].find(([, size]) => step_s >= size) ?? ["s", 1];
  return `${offset_s < 0 ? "−" : "+"}${Math.abs(offset_s) / size} ${unit}`;
}

export function timeLabel(time_s, step_s) {
  if (!isRealTime(time_s)) return offsetLabel(time_s, step_s);
  const [day, time] = new Date(1000 * time_s).toISOString().split(/[T.]/);
  return time_s % DAY_S ? time.slice(0, step_s < 60 ? 8 : 5) : day;
}
