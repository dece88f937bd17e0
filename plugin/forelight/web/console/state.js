// All that the page knows, and how it is kept fresh.

import { read, token } from "./api.js";

export const state = {
  session: null,
  network: null,
  live: null,
  heardAt: null,
  trouble: null,
  view: "overview",
  chosen: null,
  link: null,
  span: null,
  filter: "",
  question: null,
  notice: null,
};

let draw = () => {};
let isDrawDue = false;
let refreshes = 0;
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

/** The latest answer to a read, which is repeated for as long as a view asks for it. */
export function detail(route, query = {}) {
  const key = JSON.stringify([route, query]);
  const entry = details.get(key) ?? shownDetails.get(key) ?? { route, query };
  if (!details.has(key) && !shownDetails.has(key)) load(entry).then(() => change());
  details.set(key, entry);
  return entry;
}

async function load(entry) {
  const mine = (entry.asked = Symbol());
  const answer = await read(entry.route, entry.query).then(
    (value) => ({ value, problem: null }),
    (error) => ({ problem: error.message }),
  );
  if (entry.asked === mine) Object.assign(entry, answer);
}

export async function refresh() {
  if (!token.get()) return change({ session: null, live: null });
  const mine = ++refreshes;
  try {
    // After a silence the loop may have restarted, with another network.
    if (!state.session || state.trouble) {
      const [session, network] = await Promise.all([read("session"), read("network")]);
      Object.assign(state, { session, network: indexed(network) });
    }
    const [live] = await Promise.all([read("live"), ...[...details.values()].map(load)]);
    // The list of services may be a moment older than the network, or newer.
    if (live.inventory !== state.live?.inventory) state.network = indexed(await read("network"));
    live.services = live.services.filter((row) => state.network.services.has(row.service));
    if (mine === refreshes) change({ live, heardAt: new Date(), trouble: null });
  } catch (error) {
    if (error.status === 401) signOut("That token is not valid.");
    else change({ trouble: error.status ? error.message : "The loop does not answer." });
  }
}

export function signOut(trouble = null) {
  token.clear();
  refreshes++;
  change({ session: null, live: null, trouble });
}

export const address = (view, chosen) => `#/${view}${chosen ? `/${encodeURIComponent(chosen)}` : ""}`;

function indexed(network) {
  const byName = (items) => new Map(items.map((item) => [item.name, item]));
  return { sites: byName(network.sites), links: byName(network.links), services: byName(network.services) };
}
