import { notice, question } from "./actions.js";
import { token } from "./api.js";
import { h, patch } from "./dom.js";
import { address, change, drawWith, refresh, state } from "./state.js";
import { banners, masthead, signIn } from "./views/frame.js";
import { incidents } from "./views/incidents.js";
import { outlook } from "./views/outlook.js";
import { overview } from "./views/overview.js";
import { restorations } from "./views/restorations.js";
import { services } from "./views/services.js";

const REFRESH_MS = 1000;
const VIEWS = { overview, services, incidents, restorations, outlook };

function page() {
  if (!state.live) return signIn();
  const view = h(
    "main",
    { key: state.view, class: `${state.view} ${state.trouble ? "stale" : ""}` },
    VIEWS[state.view](),
  );
  return [masthead(Object.keys(VIEWS)), banners(), view, question(), notice()];
}

function followAddress() {
  // A sign-in link has its token after the #, which browsers do not send. It leaves the address bar at once.
  const linked = location.hash.match(/^#token=(.+)/);
  if (linked) {
    token.set(linked[1]);
    history.replaceState(null, "", address("overview"));
    change({ session: null });
    refresh();
  }
  const [, view, chosen = ""] = location.hash.split("/");
  const decoded = new URLSearchParams(`chosen=${chosen}`).get("chosen");
  change({ view: Object.hasOwn(VIEWS, view) ? view : "overview", chosen: decoded || null });
}

function followKeys(event) {
  const view = Object.keys(VIEWS)[event.key - 1];
  const isTyping = event.target.closest("input, select, dialog");
  if (view && !isTyping && !(event.ctrlKey || event.altKey || event.metaKey)) location.hash = address(view);
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

drawWith(() => patch(document.getElementById("app"), [page()]));
addEventListener("hashchange", followAddress);
addEventListener("keydown", followKeys);
addEventListener("visibilitychange", () => document.hidden || refresh());
followAddress();
keepFresh();
