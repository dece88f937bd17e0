// The map: links as wide as their load, what is wrong on them, and one service's routes.

import { Camera } from "./camera.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { placeLabels } from "./labels.js";
import { drawMark, drawPin, MARKS, marks, pinsOf, stroke } from "./marks.js";
import { memo } from "./memo.js";
import { drawing } from "./parts.js";
import { project } from "./projection.js";
import { routeText, sitesAlong } from "./services.js";
import { change, state } from "./state.js";

const FEW_SITES = 16;
const ROUTES = { standby: ["Standby", "standby"], next: ["New route", "new_route"], working: ["Route", "route"] };

const cameras = new Map();
// A large map has thousands of elements, and `patch` passes over those that are described by the same object again.
const kept = { layout: memo(), load: memo(), links: memo(), amplifiers: memo(), sites: memo(), names: memo() };
const keptOptions = memo();

/** Each `name` has a zoom of its own. `row` is the service whose routes are drawn, and `outlined` are spans. */
export function networkMap(name, { row, outlined = [] } = {}) {
  if (!cameras.has(name)) cameras.set(name, new Camera());
  const shown = { camera: cameras.get(name), row, outlined, marked: marks() };
  const { camera, marked } = shown;
  const sentences = [
    "Map of the network",
    row && `${row.service} runs ${routeText(row.service, row.route)}`,
    ...marked.map(({ about }) => about),
    "Plus and minus zoom, and the arrows move.",
  ];
  const properties = {
    class: camera.zoom > 1 ? "map zoomed" : "map",
    "aria-label": sentences.filter(Boolean).join(". "),
    ...camera.gestures,
  };
  const sample = (kind, text) =>
    h("span", h("svg.sample", { "aria-hidden": "true" }, stroke(kind, { x: 2, y: 7 }, { x: 26, y: 7 })), text);
  return [
    drawing(name, properties, (width, height) => drawMap(width, height, shown)),
    h(
      "div.legend",
      Object.entries(ROUTES)
        .map(([kind, [text, field]]) => row?.[field]?.length > 0 && sample(kind, text))
        .reverse(),
      Object.entries(MARKS).map(([kind, text]) => marked.some((mark) => mark.kind === kind) && sample(kind, text)),
    ),
    h(
      "div.zoom",
      h("button", { "aria-label": "Zoom in", tabindex: -1, onclick: () => camera.zoomBy(1.5) }, "+"),
      h("button", { "aria-label": "Zoom out", tabindex: -1, onclick: () => camera.zoomBy(1 / 1.5) }, "−"),
    ),
  ];
}

export function linkChooser(name, choose) {
  const { links } = state.network;
  return h(
    "select",
    { "aria-label": "Link", value: links.has(name) ? name : "", onchange: (event) => choose(event.target.value) },
    h("option", { value: "" }, "Choose a link"),
    keptOptions([links], () => [...links.keys()].sort().map((link) => h("option", { key: link, value: link }, link))),
  );
}

function drawMap(width, height, { camera, row, outlined, marked }) {
  const { network, live } = state;
  const layout = kept.layout([network, width, height, camera.zoom, camera.x, camera.y], () =>
    project(width, height, camera),
  );
  const { sites, links, spans } = layout;
  const isSmall = sites.size <= FEW_SITES;
  const look = { width, height, radius: isSmall ? 9 : 4, size: isSmall ? 15 : 11 };
  const load = kept.load([network, live], servicesOnEachLink);
  const route = ([kind, [, field]]) =>
    (row[field] ?? [])
      .map((name) => links.get(name))
      .map((link) => link && stroke(kind, link.from, link.to, { "data-link": link.name }));
  const passed = new Set(
    row ? [row.route, row.new_route ?? []].flatMap((names) => sitesAlong(row.service, names)) : [],
  );
  const all = [...links.values()];
  const pins = pinsOf(marked, spans);
  const passedKey = JSON.stringify([...passed]);
  return [
    outlined.map((name) => spans.get(name)).map((span) => span && stroke("outlined", span.from, span.to)),
    kept.links([layout, state.link, [...load.values()].join()], () => {
      const heaviest = Math.max(4, ...load.values());
      return h(
        "g",
        all.map((link) => drawLink(link, load.get(link.name), heaviest)),
      );
    }),
    row && h("g.routes", Object.entries(ROUTES).map(route)),
    kept.amplifiers([layout], () =>
      h("g.amplifiers", all.filter((link) => link.pixels > 30 * link.spans.length).map(drawAmplifiers)),
    ),
    h(
      "g.marks",
      marked.map((mark) => drawMark(mark, spans)),
    ),
    kept.sites([layout, passedKey, JSON.stringify(Object.keys(live.blind_devices))], () =>
      h(
        "g",
        [...sites.values()].map((site) => drawSite(site, look.radius, passed.has(site.name))),
      ),
    ),
    h("g", pins.map(drawPin)),
    kept.names([layout, passedKey, JSON.stringify(pins)], () =>
      h("g.names", { "font-size": look.size }, drawNames(sites, all, passed, { ...look, pins })),
    ),
  ];
}

function servicesOnEachLink() {
  const load = new Map([...state.network.links.keys()].map((name) => [name, 0]));
  for (const { route } of state.live.services) {
    for (const name of route) load.set(name, (load.get(name) ?? 0) + 1);
  }
  return load;
}

function drawLink(link, services, heaviest) {
  const isChosen = state.link === link.name;
  const about = `${link.name}: ${Math.round(link.length_km)} km, ${count(link.spans.length, "span")}, ${count(services, "service")}`;
  return h(
    "g.link",
    {
      key: link.name,
      class: isChosen && "chosen",
      onclick: () => change({ link: isChosen ? null : link.name, span: null }),
    },
    h("title", about),
    stroke("reach", link.from, link.to),
    stroke("fibre", link.from, link.to, { "stroke-width": 1.2 + (4 * services) / heaviest }),
  );
}

function drawAmplifiers(link) {
  return link.spans.slice(1).map(({ from }) => h("circle", { cx: from.x, cy: from.y, r: 2.5 }));
}

function drawSite(site, radius, isPassed) {
  const unreachable = site.devices.filter((device) => Object.hasOwn(state.live.blind_devices, device));
  return h(
    "g.site",
    {
      key: site.name,
      class: unreachable.length ? "unreachable" : isPassed && "passed",
      transform: `translate(${site.x} ${site.y})`,
      "data-site": site.name,
    },
    h("title", unreachable.length ? `${site.name}: no answer from ${unreachable.join(", ")}` : site.name),
    h("circle", { r: unreachable.length ? Math.max(radius, 7) : radius }),
    unreachable.length > 0 && h("text", { y: 4 }, "?"),
  );
}

function drawNames(sites, links, passed, look) {
  const ends = Map.groupBy(
    links.flatMap((link) => [link.a, link.z]),
    (name) => name,
  );
  const weight = (site) => (passed.has(site.name) ? 100 : 0) + (ends.get(site.name)?.length ?? 0);
  const ordered = [...sites.values()].sort((one, other) => weight(other) - weight(one));
  const labels = placeLabels(
    ordered,
    links.map((link) => [link.from, link.to]),
    look,
  );
  return labels.map(({ name, text, x, y }) =>
    h("text", { key: name, x, y, class: passed.has(name) && "passed" }, text),
  );
}
