// The restorations, and one of them in full: its steps, its plan, and where its time went.

import { downloadButton } from "../actions.js";
import { read } from "../api.js";
import { h } from "../dom.js";
import { clock, count, decibels, milliseconds, words } from "../format.js";
import {
  badge,
  choice,
  details,
  empty,
  facts,
  icon,
  link,
  panel,
  phaseBadge,
  serviceLink,
  table,
  waiting,
} from "../parts.js";
import { routeText } from "../services.js";
import { detail, state } from "../state.js";
import { decisions } from "./decisions.js";
import { waterfall } from "./waterfall.js";

const STEPS = ["pending", "make", "settle", "verify", "ready", "switch", "soak", "break", "completed"];
const DRAIN_STEPS = "pending drain stage ready break make settle verify undrain soak completed".split(" ");
const NAMES_OF_AN_EDIT = 2;

export function restorations() {
  const rows = state.live.restorations;
  state.chosen ??= rows[0]?.restoration;
  const list = table(["Service", "State", "Asked", "Why", "#Outage", "#Move took"], rows.map(line));
  return [
    panel(
      "list",
      "Restorations",
      rows.length ? list : empty("No service has been moved, and no move has been proposed."),
    ),
    details(
      state.chosen
        ? restoration(state.chosen)
        : panel("blank", "Restoration", empty("A move's steps, plan and timing appear here.")),
    ),
  ];
}

function line(row) {
  return choice(
    "restorations",
    row.restoration,
    row.restoration === state.chosen,
    row.service,
    h("td", phaseBadge(row)),
    h("td", clock(row.created_s, state.live.time_s)),
    h("td.dim", words(row.trigger?.kind ?? (row.goal === "move" ? "on request" : row.goal))),
    h("td.number", outage(row)),
    h("td.number.dim", row.finished ? milliseconds(row.wall_ms) : "–"),
  );
}

/** Of a move that has not completed, the record does not say that no traffic was lost. */
function outage({ outage_s, phase }) {
  if (outage_s) return badge("failed", milliseconds(1000 * outage_s));
  return phase === "completed" ? "None" : "–";
}

function restoration(chosen) {
  const found = detail("restoration", { name: chosen });
  if (!found.value) return panel("blank", "Restoration", waiting(found));
  const { name, request, status } = found.value;
  const { service, trigger } = request;
  const move = state.live.restorations.find((row) => row.restoration === name);
  const brief = { phase: status.phase, held_by: status.hold?.by };
  const approvals = [...request.earlier_approvals, request.approval].filter(Boolean);
  const path = (lightpath) => lightpath && routeText(service, lightpath.route);
  const margins = { expected: status.expected_margin_db, measured: status.measured_margin_db };
  const about = facts({
    Service: serviceLink(service),
    From: path(status.old),
    To: path(status.new),
    Method: status.method,
    Drained: status.drain?.is_written && [
      status.drain.capacity_gbps ? `${status.drain.capacity_gbps} Gbit/s` : "The link",
      status.drain.away_s !== null && ` for ${milliseconds(1000 * status.drain.away_s)}`,
    ],
    "Against a drain": status.phase === "pending" && status.drain_problem,
    Outage: status.outage_s && milliseconds(1000 * status.outage_s),
    Margin: Object.entries(margins)
      .filter(([, value]) => value !== null)
      .map(([kind, value]) => `${decibels(value)} ${kind}`)
      .join(", "),
    Diversity: status.diversity === "unknown" ? "Unknown: no risk groups" : status.diversity && "By risk groups",
    Alarm: trigger && `${words(trigger.kind)} at ${trigger.subject}`,
    Cause: trigger?.cause && [words(trigger.cause), trigger.place && ` at ${trigger.place}`],
    Incident: trigger?.incident && link("incidents", trigger.incident),
    "Planned work": request.maintenance && link("planned-work", request.maintenance),
    "Asked by": trigger ? `Rule ${trigger.rule}` : request.requested_by,
    "Approved by": approvals.map((approval) => approval.by).join(", then "),
    "Cancelled by": request.cancelled_by,
  });
  const reason = status.hold?.reason ?? status.reason;
  const exported = async () => JSON.stringify(await read("export", { name }), null, 2);
  const exporter = h("div.buttons", downloadButton("Export", `${name}.json`, exported));
  return [
    panel(
      "about",
      [name, phaseBadge(brief), exporter],
      steps(status),
      reason && h("p", reason, status.hold && move?.remedy && `. ${move.remedy}`),
      about,
      decisions(move),
    ),
    panel("timing", ["Where the time went", h("span.dim", milliseconds(status.wall_ms))], waterfall(status.ledger)),
    panel("plan", ["Plan and device edits", h("span.dim", count(status.edits.length, "edit"))], plan(name, status)),
  ];
}

function steps({ phase, method, drain, switched_s }) {
  const all = method === "drain" ? DRAIN_STEPS : STEPS;
  const isUnmoved = drain && switched_s === null && all.indexOf(phase) > all.indexOf("ready");
  if (method === "break-before-make" || isUnmoved || !all.includes(phase)) return null;
  const reached = phase === "completed" ? all.length : all.indexOf(phase);
  const step = (name, index) =>
    h(
      "li",
      { class: index < reached && "done", "aria-current": index === reached && "step" },
      index <= reached && icon(index < reached ? "ok" : "moving"),
      words(name),
    );
  return h("ol.steps", all.slice(0, -1).map(step));
}

function plan(name, { plans, edits }) {
  const folded = (key, summary, text) => h("details", { key: `${name} ${key}` }, h("summary", summary), h("pre", text));
  if (!plans.length && !edits.length) return empty("Nothing has been written to a device.");
  return [
    plans.map((text, index) => folded(`plan ${index}`, `Plan ${index + 1}: ${text.trim().split("\n").at(-1)}`, text)),
    edits.map(({ device, time_s, request }, index) =>
      folded(
        index,
        [h("time", clock(time_s, state.live.time_s)), " ", device, " ", h("span.dim", touched(request))],
        request,
      ),
    ),
  ];
}

function touched(request) {
  const names = [...request.matchAll(/<(?:connection-)?name>([^<]+)</g)].map(([, name]) => name);
  return names.slice(0, NAMES_OF_AN_EDIT).join(", ") + (names.length > NAMES_OF_AN_EDIT ? "…" : "");
}
