// The period that the views of the past share, and the form that chooses it.

import { h } from "./dom.js";
import { DAY_S } from "./format.js";
import { change, detail, state } from "./state.js";

const PRESETS = { Hour: 1 / 24, Day: 1, Week: 7, Month: 30, Year: 365 };
const SHORTEST_S = 60;
const PAST_FRESH_S = 15;

/** A period is the `days` before `until_s`, or before now. An emulated clock has no time before zero. */
export function bounds({ days, until_s = state.live.time_s }) {
  const since_s = until_s - days * DAY_S;
  return [until_s > 0 ? Math.max(since_s, 0) : since_s, until_s];
}

export function choosePeriod(since_s, until_s) {
  change({ period: { days: Math.max(until_s - since_s, SHORTEST_S) / DAY_S, until_s } });
}

/** A read of the history, which is dear and slow to change. */
export const pastDetail = (route, query) => detail(route, query, PAST_FRESH_S);

export function periodChooser() {
  const { period } = state;
  const preset = ([name, days]) =>
    h(
      "button",
      {
        type: "button",
        "aria-pressed": String(period.days === days && period.until_s === undefined),
        onclick: () => change({ period: { days } }),
      },
      name,
    );
  // The fields are filled only when the period changes, so that a refresh never undoes typing.
  const field = (label, time_s) =>
    h(
      "label",
      { key: JSON.stringify(period) },
      label,
      h("input", {
        type: "datetime-local",
        required: true,
        max: "2999-12-31T23:59",
        mounted: (input) => (input.valueAsNumber = 1000 * time_s),
      }),
    );
  const onsubmit = (event) => {
    event.preventDefault();
    const times_s = [...event.target.querySelectorAll("input")].map((input) => input.valueAsNumber / 1000);
    choosePeriod(Math.min(...times_s), Math.max(...times_s));
  };
  const [since_s, until_s] = bounds(period);
  return h(
    "form.panel.period",
    { "aria-label": "Period", onsubmit },
    h("div.buttons", Object.entries(PRESETS).map(preset)),
    field("From", 60 * Math.floor(since_s / 60)),
    field("To", 60 * Math.ceil(until_s / 60)),
    h("span.dim", "UTC"),
    h("button", "Show"),
  );
}
