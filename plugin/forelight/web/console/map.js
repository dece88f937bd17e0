// The map: links as wide as their load, the spans in trouble, and one service's routes.

import { h } from "./dom.js";
import { count, words } from "./format.js";
import { between, placeLabels } from "./labels.js";
import { drawing, shape } from "./parts.js";
import { camera, gestures, project, zoom } from "./projection.js";
import { routeText, sitesAlong } from "./services.js";
import { change, state } from "./state.js";

const FEW_SITES = 16;
const SHAKING = { yellow: "warning", orange: "confirmed", red: "failed" };
const LEGEND = { working: "Route", next: "New route", standby: "Standby", trouble: "Fault", shaking: "Vibration" };

let named = {};

/** `row` is the service whose routes are drawn. */
export function networkMap(name, row) {
  const about = row ? `${row.service} runs ${routeText(row.service, row.route)}. ` : "";
  const label = `Map of the network. ${about}Plus and minus zoom, and the arrows move.`;
  return [
    drawing(name, { class: "map", "aria-label": label, ...gestures }, (width, height) => drawMap(width, height, row)),
    h(
      "div.legend",
      Object.entries(LEGEND).map(([kind, text]) =>
        h("span", h("svg.sample", { "aria-hidden": "true" }, line(kind, { x: 2, y: 6 }, { x: 26, y: 6 })), text),
      ),
    ),
    h(
      "div.zoom",
      h("button", { "aria-label": "Zoom in", onclick: () => zoom(1.5) }, "+"),
      h("button", { "aria-label": "Zoom out", onclick: () => zoom(1 / 1.5) }, "−"),
    ),
  ];
}

function drawMap(width, height, row) {
  const { sites, links } = project(width, height);
  const isSmall = sites.size <= FEW_SITES;
  const look = { width, height, radius: isSmall ? 9 : 4, size: isSmall ? 15 : 11 };
  const load = Map.groupBy(
    state.live.services.flatMap((other) => other.route),
    (name) => name,
  );
  const heaviest = Math.max(4, ...[...load.values()].map((users) => users.length));
  const route = (kind, names) =>
    (names ?? [])
      .map((name) => links.get(name))
      .map((link) => link && line(kind, link.from, link.to, { "data-link": link.name }));
  const passed = new Set(
    row ? [row.route, row.new_route ?? []].flatMap((names) => sitesAlong(row.service, names)) : [],
  );
  const all = [...links.values()];
  return [
    h(
      "g",
      all.map((link) => drawLink(link, load.get(link.name)?.length ?? 0, heaviest)),
    ),
    row && h("g.routes", route("standby", row.standby), route("next", row.new_route), route("working", row.route)),
    h("g.amplifiers", all.filter((link) => link.pixels > 30 * link.spans.length).map(drawAmplifiers)),
    h("g.troubles", drawTroubles(all)),
    h(
      "g",
      [...sites.values()].map((site) => drawSite(site, look.radius, passed.has(site.name))),
    ),
    h("g.names", { "font-size": look.size }, drawNames(sites, all, passed, look)),
  ];
}

function line(kind, from, to, properties) {
  return h(`line.${kind}`, { x1: from.x, y1: from.y, x2: to.x, y2: to.y, ...properties });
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
    line("reach", link.from, link.to),
    line("fibre", link.from, link.to, { "stroke-width": 1.2 + (4 * services) / heaviest }),
  );
}

function drawAmplifiers(link) {
  return link.spans.slice(1).map(({ from }) => h("circle", { cx: from.x, cy: from.y, r: 2.5 }));
}

function drawTroubles(links) {
  const spans = new Map(links.flatMap((link) => link.spans.map((span) => [span.name, span])));
  const open = state.live.incidents.filter((incident) => incident.closed_s === null);
  const shaken = state.live.vibration.filter((sensor) => SHAKING[sensor.level]);
  const marks = [
    ...shaken.map((sensor) => ["shaking", SHAKING[sensor.level], `Vibration ${sensor.level}`, sensor.spans]),
    ...open.map((incident) => [
      "trouble",
      incident.cause === "cut" ? "failed" : "confirmed",
      words(incident.cause),
      incident.spans,
    ]),
  ];
  return marks.map(([kind, tone, about, names]) => {
    const hit = names.map((name) => spans.get(name)).filter(Boolean);
    if (!hit.length) return null;
    const middle = hit[Math.floor(hit.length / 2)];
    const { x, y } = between(middle.from, middle.to, 0.5);
    const pin = h(
      "g.pin",
      { class: tone, transform: `translate(${x} ${y})` },
      h("circle", { r: 10 }),
      shape(tone, { transform: "translate(-6 -6)" }),
    );
    return h(
      "g",
      h("title", about),
      hit.map((span) => line(kind, span.from, span.to)),
      pin,
    );
  });
}

function drawSite(site, radius, isPassed) {
  const blind = site.devices.filter((device) => Object.hasOwn(state.live.blind_devices, device));
  return h(
    "g.site",
    {
      key: site.name,
      class: blind.length ? "blind" : isPassed && "passed",
      transform: `translate(${site.x} ${site.y})`,
    },
    h("title", blind.length ? `${site.name}: no answer from ${blind.join(", ")}` : site.name),
    h("circle", { r: blind.length ? Math.max(radius, 7) : radius }),
    blind.length > 0 && h("text", { y: 4 }, "?"),
  );
}

function drawNames(sites, links, passed, look) {
  const key = JSON.stringify([look, camera, [...passed]]);
  if (named.key !== key || named.network !== state.network) {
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
    const texts = labels.map(({ name, text, x, y }) =>
      h("text", { key: name, x, y, class: passed.has(name) && "passed" }, text),
    );
    named = { key, network: state.network, texts };
  }
  return named.texts;
}
