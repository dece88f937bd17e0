// Which lightpaths and spans run out of margin in the next two years, the worst first.

import { h } from "../dom.js";
import { decibels, words } from "../format.js";
import { measuredChart } from "../history_chart.js";
import { badge, choice, details, empty, link, panel, table, waiting } from "../parts.js";
import { pastDetail } from "../period.js";
import { state } from "../state.js";

const ROWS_SHOWN = 100;
const DAYS_SHOWN = 70;
const TONES = { spent: "failed", ageing: "warning", level: "ok" };

const stateCell = (row) => h("td", badge(TONES[row.state] ?? "unknown", words(row.state)));
const rateCell = (row) => h("td.number", row.db_per_month?.toFixed(2) ?? "–");

function daysCell(left, low, high) {
  const range = () => `(${Math.round(low)} to ${high === null ? "over 730" : Math.round(high)})`;
  return h("td.number", left === null ? "–" : `${Math.round(left)} ${range()}`);
}

export function outlook() {
  const found = pastDetail("outlook", { count: ROWS_SHOWN });
  if (!found.value) return panel("blank", "Outlook", waiting(found));
  const { lightpaths, spans } = found.value;
  state.chosen ??= lightpaths[0]?.receiver;
  const lightpath = (row) =>
    choice(
      "outlook",
      row.receiver,
      row.receiver === state.chosen,
      row.lightpath,
      stateCell(row),
      h("td.number", decibels(row.margin_db)),
      rateCell(row),
      daysCell(row.days_left, row.days_low, row.days_high),
      daysCell(row.laser_days_left, row.laser_days_low, row.laser_days_high),
      h("td.dim", row.place.join(" or ")),
    );
  const span = (row) =>
    choice(
      "outlook",
      row.span,
      row.span === state.chosen,
      row.span,
      stateCell(row),
      h("td.number", decibels(row.loss_db)),
      rateCell(row),
      daysCell(row.days_left, row.days_low, row.days_high),
    );
  const headings = ["Lightpath", "State", "#Margin", "#dB a month", "#Days left", "#Laser's days", "Place"];
  return [
    panel(
      "list",
      "Lightpaths",
      lightpaths.length ? table(headings, lightpaths.map(lightpath)) : empty("No lightpath has a known mode."),
    ),
    details(
      state.chosen && past(state.chosen),
      panel(
        "spans",
        "Spans",
        spans.length
          ? table(["Span", "State", "#Loss", "#dB a month", "#Days to 3 dB more"], spans.map(span))
          : empty("No span's loss has been measured."),
      ),
    ),
  ];
}

function past(name) {
  const heading = [`Ten weeks of ${name}`, link("history", name, "Other periods")];
  return panel("past", heading, measuredChart({ name }, { days: DAYS_SHOWN }));
}
