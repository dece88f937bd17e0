const YEAR_2000_S = 946684800;
export const DAY_S = 86400;
const NONE = "–";

export const decibels = (value, unit = "dB") => (value == null ? NONE : `${value.toFixed(1)} ${unit}`);
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replace(/[-._]/g, " ");
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** Rounded down, so that a service that was ever down does not show 100%. */
export const percent = (share) => (share == null ? NONE : `${(Math.floor(share * 1e5) / 1e3).toFixed(3)}%`);

export function duration(seconds) {
  if (seconds == null) return NONE;
  const [unit, size] = [
    ["d", DAY_S],
    ["h", 3600],
    ["min", 60],
  ].find(([, size]) => seconds >= 3 * size) ?? ["s", 1];
  return `${Math.round(seconds / size)} ${unit}`;
}

export function milliseconds(value) {
  if (value >= 1000) return `${(value / 1000).toFixed(value < 100000 ? 1 : 0)} s`;
  return value ? `${value.toFixed(value < 10 ? 1 : 0)} ms` : NONE;
}

/** UTC, with the date if it is not `now_s`'s. An emulated clock starts at zero, and shows the time since. */
export function clock(time_s, now_s = time_s) {
  if (time_s == null) return NONE;
  const [day, time] = new Date(time_s * 1000).toISOString().split(/[T.]/);
  const isToday = Math.floor(time_s / DAY_S) === Math.floor(now_s / DAY_S);
  return isToday || !isRealTime(time_s) ? time : `${day} ${time.slice(0, 5)}`;
}

export const isRealTime = (time_s) => time_s > YEAR_2000_S;
