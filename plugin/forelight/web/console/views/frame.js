// What stands round every view: the masthead and the banners. And the way in.

import { token } from "../api.js";
import { h } from "../dom.js";
import { clock, count, isRealTime, words } from "../format.js";
import { focusDetails } from "../keys.js";
import { isUnderWay } from "../marks.js";
import { icon } from "../parts.js";
import { address, refresh, signOut, staleness, state } from "../state.js";
import { pauseButton } from "./decisions.js";
import { openPoints } from "./inventory.js";

const AUTONOMY = {
  observe: "Observes only",
  approve: "Moves on approval",
  prepare: "Switches on approval",
  act: "Moves by itself",
};
const UNREACHABLE_DEVICES_NAMED = 5;

const brand = () => h("h1.brand", h("img", { src: "console/icon.svg", alt: "" }), "Forelight");
const banner = (tone, headline, text) => h("p.banner", { class: tone }, icon(tone), h("strong", headline), text);

export function masthead(views) {
  const { live, session } = state;
  const open = {
    incidents: live.incidents.filter((incident) => incident.closed_s === null).length,
    restorations: live.restorations.filter((row) => !row.finished).length,
    "planned-work": live.maintenances.filter(isUnderWay).length + Object.keys(live.drains).length,
    inventory: openPoints().length,
  };
  const tab = (view, index) =>
    h(
      "a",
      { href: address(view), "aria-current": view === state.view && "page", "aria-keyshortcuts": index + 1 },
      words(view),
      open[view] > 0 && h("span.tally", open[view]),
    );
  const clockKind = isRealTime(live.time_s) ? "UTC" : "elapsed";
  const standing = [session.emulated && "Emulated", !live.leading && "Not the leader", AUTONOMY[live.autonomy]];
  return h(
    "header.masthead",
    h("button.skip", { onclick: focusDetails }, "Skip to the details"),
    brand(),
    h("nav", { "aria-label": "Views" }, views.map(tab)),
    h(
      "div.standing",
      h("span.clock", clock(live.time_s), h("small", live.speed === 1 ? clockKind : `${clockKind}, ${live.speed}×`)),
      h("small", standing.filter(Boolean).join(" · ")),
    ),
    pauseButton(),
    h(
      "button.quiet",
      { onclick: () => signOut(), title: `${session.name}, ${session.role}` },
      "Sign out ",
      h("small", session.name),
    ),
  );
}

export function banners() {
  const { live, heardAt } = state;
  const trouble = staleness();
  const unreachable = Object.keys(live.blind_devices);
  const named =
    unreachable.length === 1
      ? live.blind_devices[unreachable[0]]
      : unreachable.slice(0, UNREACHABLE_DEVICES_NAMED).join(", ");
  return h(
    "div.banners",
    { role: "alert" },
    trouble && banner("failed", trouble, `This is the picture from ${clock(heardAt / 1000)} UTC.`),
    live.loop_problem && banner("failed", "The loop is in trouble, so nothing can move.", live.loop_problem),
    live.store_problem && banner("failed", "The store is away, so nothing can move.", live.store_problem),
    live.pause && banner("held", `Paused by ${live.pause.by}. Nothing is written to any device.`, live.pause.reason),
    live.playbook_problem &&
      banner("warning", "The playbook was refused, and the old one stays.", live.playbook_problem),
    live.notices.length > 0 && banner("warning", "The config needs a look.", live.notices.join("; ")),
    unreachable.length > 0 &&
      banner(
        "warning",
        `No readings from ${count(unreachable.length, "device")}.`,
        named + (unreachable.length > UNREACHABLE_DEVICES_NAMED ? "…" : ""),
      ),
  );
}

export function breakdown() {
  const advice = "Reload the page. If that does not help, the command forelight status shows the services.";
  return h("div.breakdown", { role: "alert" }, banner("failed", "The console cannot draw this.", advice));
}

export function signIn() {
  if (token.get() && !state.trouble) return h("div.sign-in", brand());
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(event.target.elements.token.value);
    refresh();
  };
  return h(
    "form.sign-in",
    { onsubmit },
    brand(),
    h(
      "label",
      "Token",
      h("input", {
        name: "token",
        type: "password",
        autocomplete: "current-password",
        required: true,
        mounted: (input) => input.focus(),
      }),
    ),
    state.trouble && h("p", { role: "alert" }, icon("failed"), state.trouble),
    h("button.primary", "Sign in"),
    h(
      "p.dim",
      "When Forelight starts, it names the file that holds its token. For one in your own name, run ",
      h("code", "forelight token add NAME --role operator"),
      " in the folder of its config. A demo has no such folder, and prints a command of its own when it starts.",
    ),
  );
}
