// The buttons of an emulated network: one for each kind of fault that the emulator knows.

import { action } from "../actions.js";
import { h } from "../dom.js";
import { words } from "../format.js";
import { change, detail, state } from "../state.js";

/** Faults go on the chosen link, or else under the service in view. */
export function faultPanel(row) {
  const { kinds = [], injected = [] } = detail("faults").value ?? {};
  const link = state.network.links.get(state.link || row?.route[0]) ?? state.network.links.values().next().value;
  if (!link) return null;
  const span = (link.spans.find(({ name }) => name === state.span) ?? link.spans[0]).name;
  const port = row && detail("signal", { service: row.service }).value?.[0]?.evidence.subject;
  const places = { place: span, site: link.a, link: link.name, port };
  const inject = ({ kind, about, fields }) => {
    const where = Object.fromEntries(Object.entries(places).filter(([field]) => fields.includes(field)));
    return action(words(kind), {
      route: "inject",
      body: { kind, ...where },
      done: `Injected: ${describe({ kind, ...where })}.`,
      title: about,
    });
  };
  const repair = (fault) =>
    action(`Repair ${describe(fault)}`, {
      route: "repair",
      body: { number: fault.number },
      done: "Repaired.",
      style: "repair",
    });
  return h(
    "section.panel.faults",
    h("h2", "Inject a fault"),
    h(
      "select",
      { "aria-label": "Span", value: span, onchange: (event) => change({ span: event.target.value }) },
      link.spans.map(({ name }) => h("option", { key: name, value: name }, name)),
    ),
    kinds.map(inject),
    injected.map(repair),
  );
}

function describe({ kind, place, site, port }) {
  const where = place ?? site ?? port;
  return `${words(kind).toLowerCase()}${where ? ` at ${where}` : ""}`;
}
