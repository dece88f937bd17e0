// A restoration's ledger: each row's software, device and waiting time, on one time line.

import { h } from "../dom.js";
import { milliseconds } from "../format.js";
import { badge, empty, table } from "../parts.js";

const PARTS = ["software", "device", "wait"];
const THINNEST = 0.3;

export function waterfall(ledger) {
  if (!ledger.length) return empty("It has not started.");
  const total = (part) => ledger.reduce((sum, row) => sum + row[`${part}_ms`], 0);
  const whole_ms = PARTS.reduce((sum, part) => sum + total(part), 0) || 1;
  let done_ms = 0;
  const piece = (part, value_ms) => {
    const start = ((100 - THINNEST) * done_ms) / whole_ms;
    done_ms += value_ms;
    return value_ms > 0 && bar(part, start, Math.max((100 * value_ms) / whole_ms, THINNEST));
  };
  const line = (row) =>
    h(
      "tr",
      h("td", row.step, row.by && h("span.dim", ` by ${row.by}`)),
      h(
        "td.wide",
        h(
          "svg.bar",
          { "aria-hidden": "true" },
          PARTS.map((part) => piece(part, row[`${part}_ms`])),
        ),
      ),
      PARTS.map((part) => h("td.number", milliseconds(row[`${part}_ms`]))),
      h("td.number.dim", budget(row)),
    );
  const key = PARTS.map((part) => h("span", h("svg.sample", { "aria-hidden": "true" }, bar(part, 0, 100)), part));
  const totals = h(
    "tr.total",
    h("td", "total"),
    h("td", h("div.key", key)),
    PARTS.map((part) => h("td.number", milliseconds(total(part)))),
    h("td"),
  );
  return table(["Step", "Time line", "#Software", "#Device", "#Wait", "#Budget"], [ledger.map(line), totals]);
}

/** The three differ in height as well as in colour. */
function bar(part, start, width) {
  const height = { software: 14, device: 9, wait: 3 }[part];
  return h(`rect.${part}`, { x: `${start}%`, width: `${width}%`, y: (14 - height) / 2, height });
}

function budget({ budget_ms, software_ms, device_ms }) {
  if (budget_ms === null) return "";
  return software_ms + device_ms > budget_ms
    ? badge("warning", `over ${milliseconds(budget_ms)}`)
    : milliseconds(budget_ms);
}
