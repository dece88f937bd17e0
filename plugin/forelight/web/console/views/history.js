// Any period of the past: each service's availability, the outages, and the measurements of one service or link.

import { h } from "../dom.js";
import { clock, count, duration, percent } from "../format.js";
import { measuredChart } from "../history_chart.js";
import { filterBox, filtered, longTable, paged, sorted } from "../lists.js";
import { linkChooser } from "../map.js";
import { badge, choice, details, empty, facts, link, panel, serviceLink, table, waiting } from "../parts.js";
import { choosePeriod, pastDetail, periodChooser } from "../period.js";
import { rowOf, searchWords } from "../services.js";
import { address, change, state } from "../state.js";

const QUANTITIES = { Margin: "margin_db", "Laser current": "laser_current_ma" };
const COLUMNS = {
  Service: (row) => row.service,
  "#Available": (row) => row.availability,
  "#Outages": (row) => row.outages,
  "#Down": (row) => row.down_s,
  "#Not watched": (row) => row.unknown_s,
};

export function pastPeriod() {
  const [totals, outages] = ["availability", "outages"].map((route) => pastDetail(route, state.period));
  const wordsOf = ({ service }) => (rowOf(service) ? searchWords(rowOf(service)) : [service]);
  const worstFirst = filtered(totals.value ?? [], wordsOf).toSorted((one, other) => other.down_s - one.down_s);
  const rows = sorted(COLUMNS, worstFirst);
  state.chosen ??= rows[0]?.service;
  const none = totals.value ? empty("No service matches.") : waiting(totals);
  const all = outages.value ? outageTable(filtered(outages.value, wordsOf)) : waiting(outages);
  return [
    periodChooser(),
    h(
      "div.lists",
      panel(
        "list",
        ["Availability", filterBox("Filter services")],
        rows.length ? longTable(COLUMNS, rows, line) : none,
      ),
      panel("all", "Outages", all),
    ),
    details(state.chosen ? subject(state.chosen, totals, outages) : panel("blank", "Measurements", none)),
  ];
}

function line(row) {
  return choice(
    "history",
    row.service,
    row.service === state.chosen,
    row.service,
    h("td.number", percent(row.availability)),
    h("td.number", row.outages),
    h("td.number", row.outages ? duration(row.down_s) : "–"),
    h("td.number.dim", duration(row.unknown_s)),
  );
}

function subject(name, totals, outages) {
  const isService = Boolean(rowOf(name));
  const own = (outages.value ?? []).filter(({ service }) => service === name);
  const total = totals.value?.find(({ service }) => service === name);
  const button = ([label, quantity]) =>
    h("button", { "aria-pressed": String(state.quantity === quantity), onclick: () => change({ quantity }) }, label);
  const tools = h(
    "div.tools",
    isService && Object.entries(QUANTITIES).map(button),
    linkChooser(name, (chosen) => (location.hash = address("history", chosen))),
  );
  const query = isService ? { name, quantity: state.quantity } : { name };
  const chart = measuredChart(query, state.period, { outages: own, onSelect: choosePeriod });
  return [
    panel("evidence", [isService ? serviceLink(name) : name, tools], chart),
    total && outages.value && panel("summary", "In this period", availability(total), outageTable(own)),
  ];
}

export function availability({ availability, outages, down_s, unknown_s }, more) {
  return facts({
    "Available while watched": percent(availability),
    Down: outages > 0 && `${duration(down_s)} in ${count(outages, "outage")}`,
    "Not watched": duration(unknown_s),
    ...more,
  });
}

export function outageTable(outages) {
  const line = ({ service, start_s, duration_s, unknown_s, ongoing, incident }) =>
    h(
      "tr",
      h("td", clock(start_s, state.live.time_s)),
      h("td", serviceLink(service)),
      h(
        "td",
        ongoing ? badge("failed", `${duration(duration_s)} so far`) : duration(duration_s),
        unknown_s >= 1 && h("span.dim", `, ${duration(unknown_s)} not watched`),
      ),
      h("td", incident && link("incidents", incident, "Details")),
    );
  if (!outages.length) return empty("No outage.");
  return paged(outages.toReversed(), (shown) => table(["Began", "Service", "Lasted", "Incident"], shown.map(line)));
}
