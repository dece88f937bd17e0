// All that the page knows, and how it is kept fresh.

import { read, token } from "./api.js";
import { isRealTime } from "./format.js";

export const PAGE_ROWS = 100;
const OLD_AFTER_MS = 5000;
const PAST_OF_ALL = ["availability", "outages"];

/** What does not carry over from one view to the next. */
export const FRESH_VIEW = { filter: "", group: null, sort: null, rowsShown: PAGE_ROWS };

export const state = {
  session: null,
  network: null,
  live: null,
  rows: new Map(),
  heardAt: null,
  trouble: null,
  view: "overview",
  chosen: null,
  ...FRESH_VIEW,
  link: null,
  span: null,
  period: null,
  quantity: "margin_db",
  question: null,
  notices: [],
};

let draw = () => {};
let isDrawDue = false;
let dueFrame = 0;
let refreshes = 0;
const chartReads = new Set();
let details = new Map();
let shownDetails = new Map();

export function drawWith(render) {
  draw = () => {
    isDrawDue = false;
    [shownDetails, details] = [details, new Map()];
    render();
  };
}

export function change(changes = {}) {
  Object.assign(state, changes);
  if (!isDrawDue) queueMicrotask(draw);
  isDrawDue = true;
}

/** What arrives within one frame is drawn once. */
export function drawInNextFrame() {
  cancelAnimationFrame(dueFrame);
  dueFrame = requestAnimationFrame(() => change());
}

/** Why the picture is not live, if it is not. Its age also tells of a hidden tab, and of a request that hangs. */
export const staleness = () =>
  state.trouble ?? (Date.now() - state.heardAt > OLD_AFTER_MS ? "The console is waiting for the loop." : null);

/** The latest answer to a read, which is repeated after `fresh_s` for as long as a view asks for it. */
export function detail(route, query = {}, fresh_s = 0) {
  const key = JSON.stringify([route, query]);
  const entry = details.get(key) ?? shownDetails.get(key) ?? { route, query, fresh_s };
  if (!details.has(key) && !shownDetails.has(key)) load(entry);
  details.set(key, entry);
  return entry;
}

/** A failure takes the place of the last answer, which would otherwise pass for new. */
async function load(entry) {
  const mine = Symbol();
  Object.assign(entry, { asked: mine, dueAt: Infinity });
  const answer = await readInTurn(entry).then(
    (value) => ({ value, problem: null, dueAt: Date.now() + 1000 * entry.fresh_s }),
    (error) => ({ value: null, problem: problemOf(error), dueAt: 0 }),
  );
  if (entry.asked !== mine) return;
  Object.assign(entry, answer);
  drawInNextFrame();
}

/** The past of every service is slow to read, and would slow a chart that is asked for with it as much. */
async function readInTurn({ route, query }) {
  if (PAST_OF_ALL.includes(route) && !query.service) {
    await null; // The rest of the view has yet to ask.
    await Promise.allSettled(chartReads);
    return read(route, query);
  }
  const reading = read(route, query);
  if (route === "measurements") chartReads.add(reading);
  return reading.finally(() => chartReads.delete(reading));
}

const problemOf = (error) => (error.status ? error.message : "The loop does not answer.");

/** A routine refresh leaves out the details that are still fresh. */
export async function refresh({ isRoutine = false } = {}) {
  if (!token.get()) return change({ session: null, live: null });
  const mine = ++refreshes;
  try {
    const live = await read("live");
    // The inventory's name also changes with a restart.
    const isKnown = state.session && live.inventory === state.live?.inventory;
    const { session, network } = isKnown ? state : await introductions();
    if (mine !== refreshes) return;
    for (const { service: name } of live.services) {
      // A change to the config may wait for the end of a move. Its service is listed meanwhile, without its ends.
      if (!network.services.has(name)) network.services.set(name, { name, a: "", z: null });
    }
    const rows = new Map(live.services.map((row) => [row.service, row]));
    const period = state.period ?? { days: isRealTime(live.time_s) ? 1 : 1 / 24 };
    change({ session, network, live, rows, period, heardAt: Date.now(), trouble: null });
    for (const entry of details.values()) if (!isRoutine || Date.now() >= entry.dueAt) load(entry);
  } catch (error) {
    if (mine !== refreshes) return;
    if (error.status === 401) signOut("That token is not valid.");
    else change({ trouble: problemOf(error) });
  }
}

async function introductions() {
  const [session, { sites, links, services }] = await Promise.all([read("session"), read("network")]);
  const byName = (items) => new Map(items.map((item) => [item.name, item]));
  return { session, network: { sites: byName(sites), links: byName(links), services: byName(services) } };
}

export function signOut(trouble = null) {
  token.clear();
  refreshes++;
  change({ session: null, live: null, trouble });
}

export const address = (view, chosen) => `#/${view}${chosen ? `/${encodeURIComponent(chosen)}` : ""}`;

/** Goes to a view with some of its settings given. */
export function visit(view, settings) {
  change({ ...FRESH_VIEW, view, chosen: null, ...settings });
  location.hash = address(view, state.chosen);
}
