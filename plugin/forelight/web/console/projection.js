// Where each site and span lies on the screen.

import { between } from "./labels.js";
import { state } from "./state.js";

const MAX_STRETCH = 1.7;
const PARALLEL_GAP = 9;
const LEGEND_ROOM = 8;

export function project(width, height, camera) {
  const all = [...state.network.sites.values()];
  const [[east, wide], [north, tall]] = ["east", "north"].map((axis) => {
    const [low, high] = [Math.min, Math.max].map((pick) => pick(...all.map((site) => site[axis])));
    return [(low + high) / 2, high - low || 1e-9];
  });
  // A wide screen may stretch the map a little, which gives the names room.
  const [fitX, fitY] = [Math.max(width - Math.min(150, width / 6), 50) / wide, Math.max(height - 76, 50) / tall];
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
  const byName = (items) => new Map(items.map((item) => [item.name, item]));
  return { sites, links: byName(links), spans: byName(links.flatMap((link) => link.spans)) };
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
