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
// A name that could be taken for another site's is worse than one that covers this many dots of a line.
const MISTAKEN = 15;
const ruler = new OffscreenCanvas(1, 1).getContext("2d");

/** `sites` have x, y and name, the most important first. `lines` are [from, to] pairs, best left uncovered. */
export function placeLabels(sites, lines, { width, height, radius, size }) {
  ruler.font = `${size}px ${getComputedStyle(document.body).fontFamily}`;
  const taken = sites.map(({ x, y }) => ({ left: x - radius, right: x + radius, top: y - radius, bottom: y + radius }));
  const dots = lines.flatMap(([from, to]) => dotsAlong(from, to));
  const strangers = (box, own) => sites.filter((site) => site !== own && contains(box, site, radius + 7)).length;
  const labels = [];
  for (const site of sites) {
    const text = site.name.length > 28 ? `${site.name.slice(0, 27)}…` : site.name;
    const length = ruler.measureText(text).width;
    const near = dots.filter(({ x, y }) => Math.abs(x - site.x) < length + 20 && Math.abs(y - site.y) < 3 * size);
    const [best] = SIDES.map((side) => boxBeside(site, side, length, size, radius + 3))
      .filter((box) => box.left >= 0 && box.top >= 0 && box.right <= width && box.bottom <= height)
      .filter((box) => !taken.some((other) => overlap(box, other)))
      .map((box) => ({
        ...box,
        cost: near.filter((dot) => contains(box, dot)).length + MISTAKEN * strangers(box, site),
      }))
      .sort((one, other) => one.cost - other.cost);
    if (best) {
      taken.push({ ...best, left: best.left - 3, right: best.right + 3 });
      labels.push({ name: site.name, text, x: best.left, y: best.bottom - 0.15 * size });
    }
  }
  return labels;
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
const contains = (box, { x, y }, gap = 0) =>
  overlap(box, { left: x - gap, right: x + gap, top: y - gap, bottom: y + gap });
