// Names on the map: each takes the best free place round its site, or waits for the map to be zoomed in.

const SIDES = [
  [1, 0],
  [-1, 0],
  [0, -1],
  [0, 1],
  [1, -1],
  [1, 1],
  [-1, -1],
  [-1, 1],
];
// A name keeps this much further from every other site than from its own, so that it cannot be taken for theirs.
const CLEARANCE = 5;
const PIN_ROOM = 10;
const ruler = new OffscreenCanvas(1, 1).getContext("2d");

/** `sites` have x, y and name, the most important first. `lines` are [from, to] pairs, best left uncovered. */
export function placeLabels(sites, lines, { width, height, radius, size, pins }) {
  ruler.font = `${size}px ${getComputedStyle(document.body).fontFamily}`;
  const around = ({ x, y }, gap) => ({ left: x - gap, right: x + gap, top: y - gap, bottom: y + gap });
  const taken = [...sites.map((site) => around(site, radius)), ...pins.map((pin) => around(pin, PIN_ROOM))];
  const dots = lines.flatMap(([from, to]) => dotsAlong(from, to));
  const labels = [];
  for (const site of sites) {
    const text = site.name.length > 28 ? `${site.name.slice(0, 27)}…` : site.name;
    const length = ruler.measureText(text).width;
    const free = SIDES.map((side) => boxBeside(site, side, length, size, radius + 3))
      .filter((box) => box.left >= 0 && box.top >= 0 && box.right <= width && box.bottom <= height)
      .filter((box) => !taken.some((other) => overlap(box, other)) && isClearlyOf(site, box, sites));
    const surroundings = around(site, radius + 3 + Math.max(length, size));
    const near = free.length > 1 ? dots.filter((dot) => contains(surroundings, dot)) : [];
    const covered = (box) => near.reduce((sum, dot) => sum + contains(box, dot), 0);
    const costs = free.map(covered);
    const best = free[costs.indexOf(Math.min(...costs))];
    if (best) {
      taken.push({ ...best, left: best.left - 3, right: best.right + 3 });
      labels.push({ name: site.name, text, x: best.left, y: best.bottom - 0.15 * size });
    }
  }
  return labels;
}

function isClearlyOf(own, box, sites) {
  const reach = distance(box, own) + CLEARANCE;
  return sites.every((site) => site === own || distance(box, site) >= reach);
}

function boxBeside({ x, y }, [across, down], length, size, gap) {
  const reach = across && down ? 0.7 * gap : gap;
  const left = x + across * (reach + length / 2) - length / 2;
  const top = y + down * (reach + size / 2) - size / 2;
  return { left, top, right: left + length, bottom: top + size };
}

function dotsAlong(from, to) {
  const steps = Math.min(Math.ceil(Math.hypot(to.x - from.x, to.y - from.y) / 5), 200);
  return Array.from({ length: steps }, (_, step) => between(from, to, step / steps));
}

export const between = (from, to, share) => ({
  x: from.x + (to.x - from.x) * share,
  y: from.y + (to.y - from.y) * share,
});

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const distance = (box, { x, y }) =>
  Math.hypot(Math.max(box.left - x, x - box.right, 0), Math.max(box.top - y, y - box.bottom, 0));
const contains = (box, { x, y }) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;
