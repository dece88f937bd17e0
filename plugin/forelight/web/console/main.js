import { notice, question } from "./actions.js";
import { token } from "./api.js";
import { h, patch } from "./dom.js";
import { followKeys } from "./keys.js";
import { address, change, drawWith, FRESH_VIEW, refresh, staleness, state } from "./state.js";
import { banners, breakdown, masthead, signIn } from "./views/frame.js";
import { pastPeriod } from "./views/history.js";
import { incidents } from "./views/incidents.js";
import { inventory } from "./views/inventory.js";
import { outlook } from "./views/outlook.js";
import { overview } from "./views/overview.js";
import { plannedWork } from "./views/planned_work.js";
import { restorations } from "./views/restorations.js";
import { services } from "./views/services.js";

const REFRESH_MS = 1000;
const VIEWS = {
  overview,
  services,
  incidents,
  restorations,
  outlook,
  history: pastPeriod,
  "planned-work": plannedWork,
  inventory,
};

function page(view) {
  if (!state.live) return signIn();
  const classes = `${state.view} ${staleness() ? "stale" : ""}`;
  const main = h("main", { key: state.view, class: classes, tabindex: -1 }, view());
  return [masthead(Object.keys(VIEWS)), banners(), main, question(), notice()];
}

/** What cannot be drawn is taken away, so that it does not pass for live. Pause stays if it can. */
function render() {
  for (const attempt of [() => page(VIEWS[state.view]), () => page(breakdown), breakdown]) {
    try {
      return patch(document.getElementById("app"), [attempt()]);
    } catch (error) {
      reportError(error);
    }
  }
}

function followAddress(event) {
  // A sign-in link has its token after the #, which browsers do not send. It leaves the address bar at once.
  const linked = location.hash.match(/^#token=(.+)/);
  if (linked) {
    token.set(linked[1]);
    history.replaceState(null, "", address("overview"));
    change({ session: null, live: null });
    if (event) refresh(); // A page that is only starting is about to read anyway.
  }
  const [, name, chosen = ""] = location.hash.split("/");
  const view = Object.hasOwn(VIEWS, name) ? name : "overview";
  const decoded = new URLSearchParams(`chosen=${chosen}`).get("chosen");
  const isNewView = view !== state.view;
  change({ ...(isNewView && FRESH_VIEW), view, chosen: decoded || null });
  if (isNewView) queueMicrotask(() => document.querySelector(decoded ? ".detail" : "main")?.focus());
}

async function keepFresh() {
  if (!document.hidden) await refresh({ isRoutine: true });
  setTimeout(keepFresh, REFRESH_MS);
}

drawWith(render);
addEventListener("hashchange", followAddress);
addEventListener("keydown", (event) => followKeys(event, Object.keys(VIEWS)));
addEventListener("visibilitychange", () => {
  change();
  if (!document.hidden) refresh();
});
setInterval(() => staleness() && change(), REFRESH_MS);
followAddress();
keepFresh();
