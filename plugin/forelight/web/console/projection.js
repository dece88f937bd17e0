// Where each site and span lies on the screen, and the gestures and keys that move the map.

import { between } from "./labels.js";
import { change, state } from "./state.js";

const MAX_ZOOM = 40;
const MAX_STRETCH = 1.7;
const PARALLEL_GAP = 9;
const LEGEND_ROOM = 8;
const KEYS = {
  "+": () => zoom(1.5),
  "=": () => zoom(1.5),
  "-": () => zoom(1 / 1.5),
  0: () => zoom(0),
  ArrowLeft: () => pan(60, 0),
  ArrowRight: () => pan(-60, 0),
  ArrowUp: () => pan(0, 60),
  ArrowDown: () => pan(0, -60),
};

export const camera = { zoom: 1, x: 0, y: 0 };

export function project(width, height) {
  const all = [...state.network.sites.values()];
  const [[east, wide], [north, tall]] = ["east", "north"].map((axis) => {
    const [low, high] = [Math.min, Math.max].map((pick) => pick(...all.map((site) => site[axis])));
    return [(low + high) / 2, high - low || 1e-9];
  });
  // A wide screen may stretch the map a little, which gives the names room.
  const [fitX, fitY] = [Math.max(width - 150, 50) / wide, Math.max(height - 76, 50) / tall];
  const [scaleX, scaleY] = [Math.min(fitX, MAX_STRETCH * fitY), Math.min(fitY, fitX)].map(
    (scale) => scale * camera.zoom,
  );
  const place = (site) => ({
    ...site,
    x: width / 2 + camera.x + (site.east - east) * scaleX,
    y: height / 2 - LEGEND_ROOM + camera.y - (site.north - north) * scaleY,
  });
  const sites = new Map(all.map((site) => [site.name, place(site)]));
  const bundles = Map.groupBy(state.network.links.values(), (link) => JSON.stringify([link.a, link.z].sort()));
  const links = [...bundles.values()].flatMap((bundle) =>
    bundle.map((link, index) => laid(link, sites, (index - (bundle.length - 1) / 2) * (link.a < link.z ? 1 : -1))),
  );
  return { sites, links: new Map(links.map((link) => [link.name, link])) };
}

function laid(link, sites, lane) {
  const [a, z] = [sites.get(link.a), sites.get(link.z)];
  const pixels = Math.hypot(z.x - a.x, z.y - a.y) || 1;
  const shift = (lane * PARALLEL_GAP) / pixels;
  const [from, to] = [a, z].map(({ x, y }) => ({ x: x + (z.y - a.y) * shift, y: y - (z.x - a.x) * shift }));
  const length_km = link.spans.reduce((sum, span) => sum + span.length_km, 0);
  let done_km = 0;
  const at = (km) => between(from, to, km / (length_km || 1));
  const spans = link.spans.map((span) => ({ ...span, from: at(done_km), to: at((done_km += span.length_km)) }));
  return { ...link, from, to, pixels, length_km, spans };
}

/** About a point that is given from the middle of the map. */
export function zoom(factor, x = 0, y = 0) {
  const wanted = Math.min(Math.max(camera.zoom * factor, 1), MAX_ZOOM);
  const ratio = wanted / camera.zoom;
  const moved = wanted === 1 ? { x: 0, y: 0 } : { x: x + (camera.x - x) * ratio, y: y + (camera.y - y) * ratio };
  Object.assign(camera, { zoom: wanted, ...moved });
  change();
}

function pan(x, y) {
  if (camera.zoom > 1) Object.assign(camera, { x: camera.x + x, y: camera.y + y });
  change();
}

export const gestures = {
  tabindex: 0,
  onpointermove: (event) => event.buttons === 1 && pan(event.movementX, event.movementY),
  onwheel(event) {
    const box = event.currentTarget.getBoundingClientRect();
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2, event.x - box.x - box.width / 2, event.y - box.y - box.height / 2);
  },
  onkeydown(event) {
    if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key]();
  },
};
