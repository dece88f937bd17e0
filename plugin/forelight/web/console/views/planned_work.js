// What is out of service on purpose: windows of planned work, and IP links that are drained.

import { action } from "../actions.js";
import { h } from "../dom.js";
import { clock, decibels, duration, words } from "../format.js";
import { paged } from "../lists.js";
import { networkMap } from "../map.js";
import { isUnderWay } from "../marks.js";
import { badge, choice, details, empty, facts, link, panel, serviceLink, table, waiting } from "../parts.js";
import { routeText, rowOf } from "../services.js";
import { detail, state } from "../state.js";

const TONES = { scheduled: "unknown", clear: "ok", done: "ended", cancelled: "ended" };

const when = (time_s) => clock(time_s, state.live.time_s);

function workBadge({ phase, services_left, finished }) {
  const problem = phase === "scheduled" ? "cannot go" : "left";
  if (services_left && !finished) return badge("warning", `${words(phase)}, ${services_left} ${problem}`);
  return badge(TONES[phase] ?? "moving", words(phase));
}

export function plannedWork() {
  const { maintenances, drains } = state.live;
  state.chosen ??= maintenances[0]?.name;
  const chosen = maintenances.find(({ name }) => name === state.chosen);
  const windows = (shown) => table(["Place", "State", "From", "Until"], shown.map(line));
  const drained = (shown) => table(["IP link", "#Capacity", "#For", "Why"], shown.map(drainLine));
  const none = empty(["None. ", h("code", "forelight maintenance add"), " plans a window."]);
  return [
    h(
      "div.lists",
      panel("list", "Planned work", maintenances.length ? paged(maintenances, windows) : none),
      panel(
        "all",
        "Drained links",
        Object.keys(drains).length ? paged(Object.entries(drains), drained) : empty("None."),
      ),
    ),
    details(chosen ? work(chosen) : panel("network", "Network", networkMap("work"))),
  ];
}

function line(row) {
  return choice(
    "planned-work",
    row.name,
    row.name === state.chosen,
    row.places.join(", "),
    h("td", workBadge(row)),
    h("td", when(row.start_s)),
    h("td", row.end_s === null ? "Further notice" : when(row.end_s)),
  );
}

function drainLine([service, { capacity_gbps, since_s, is_written }]) {
  const { restoration, waiting, phase } = rowOf(service) ?? {};
  const why = restoration
    ? link("restorations", restoration, waiting ?? `Moving: ${phase}`)
    : "Its path is not fit yet";
  return h(
    "tr",
    h("td", serviceLink(service)),
    h("td.number", capacity_gbps ? `${capacity_gbps} Gbit/s` : "–"),
    h("td.number", is_written ? duration(Math.max(state.live.time_s - since_s, 0)) : "Being drained"),
    h("td.prose", why),
  );
}

function work(row) {
  const found = detail("maintenance", { name: row.name });
  if (!found.value) return panel("blank", "Planned work", waiting(found));
  const { window, status } = found.value;
  const { moves = [], conflicts = [], notes = [], lead_s } = status.plan ?? {};
  const remarks = [
    ...(status.phase === "scheduled" ? [...conflicts, ...notes] : []),
    ...Object.entries(status.awaited).map(([span, why]) => `${span} is ${why}`),
    ...Object.entries(status.worse_db).map(([span, added]) => `${span} came back ${decibels(added)} worse`),
    ...Object.entries(status.left).map(([service, why]) => `${service}: ${why}`),
    ...status.notes,
  ];
  const about = facts({
    Name: row.name,
    From: when(row.start_s),
    Until: row.end_s === null ? "Further notice" : when(row.end_s),
    "Moves begin": status.phase === "scheduled" && moves.length > 0 && when(row.start_s - lead_s),
    Afterwards: window.return_home ? "Services come home" : "Services stay away",
    "Asked by": window.requested_by,
    Notice: window.notice && `${window.notice.provider} ${window.notice.id}`,
    "Cancelled by": window.cancelled_by,
  });
  const plan = (shown) => table(["Service", "Goes to", "#Margin"], shown.map(moveLine));
  const noPlan = empty(status.plan ? "No service runs there." : "It has not been made yet.");
  return [
    panel(
      "about",
      [row.places.join(", "), workBadge(row), !row.finished && !window.cancelled_by && cancel(row, window)],
      window.reason && h("p.lead", window.reason),
      about,
      remarks.length > 0 &&
        paged(remarks, (shown) =>
          h(
            "ul",
            shown.map((text) => h("li", text)),
          ),
        ),
    ),
    panel("moves", "Plan", moves.length ? paged(moves, plan) : noPlan),
    panel("network", "Place", networkMap("work", { outlined: row.spans })),
  ];
}

function cancel(row, { return_home }) {
  const after = isUnderWay(row) && return_home ? " Its services come home once the fibre has been verified." : "";
  return action(isUnderWay(row) ? "End now" : "Call off", {
    route: "cancel_maintenance",
    body: { name: row.name },
    done: `Ended ${row.name}.`,
    question: `End the window at ${row.places.join(", ")}?${after}`,
  });
}

function moveLine({ service, route, margin_db, method, problem }) {
  const outage = method === "break-before-make" && [" ", badge("warning", "With an outage")];
  return h(
    "tr",
    h("td", serviceLink(service)),
    h("td.prose", problem ? [badge("warning", "Cannot go:"), " ", problem] : [routeText(service, route), outage]),
    h("td.number", decibels(margin_db)),
  );
}
