// What stands round every view: the masthead and the banners. And the way in.

import { action } from "../actions.js";
import { token } from "../api.js";
import { h } from "../dom.js";
import { clock, count, isRealTime, words } from "../format.js";
import { icon } from "../parts.js";
import { address, refresh, signOut, state } from "../state.js";

const AUTONOMY = { observe: "Observes only", approve: "Moves on approval", act: "Moves by itself" };
const BLIND_DEVICES_NAMED = 5;

const brand = () => h("h1.brand", h("img", { src: "console/icon.svg", alt: "" }), "Forelight");

export function masthead(views) {
  const { live, session } = state;
  const open = {
    incidents: live.incidents.filter((incident) => incident.closed_s === null).length,
    restorations: live.restorations.filter((row) => !row.finished).length,
  };
  const tab = (view, index) =>
    h(
      "a",
      { href: address(view), "aria-current": view === state.view && "page", "aria-keyshortcuts": index + 1 },
      words(view),
      open[view] > 0 && h("span.tally", open[view]),
    );
  const clockKind = isRealTime(live.time_s) ? "UTC" : "elapsed";
  return h(
    "header.masthead",
    brand(),
    h("nav", { "aria-label": "Views" }, views.map(tab)),
    session.emulated && h("span.chip", "Emulated"),
    !live.leading && h("span.chip", "Not the leader"),
    h("span.chip", AUTONOMY[live.autonomy]),
    h("span.clock", clock(live.time_s), h("small", live.speed === 1 ? clockKind : `${clockKind}, ${live.speed}×`)),
    live.pause
      ? action("Resume", {
          route: "resume",
          done: "Resumed.",
          question: "Let Forelight write to devices again?",
          style: "primary",
        })
      : action("Pause", { route: "pause", done: "Paused.", style: "stop", title: "Stop all writes to devices" }),
    h(
      "button.quiet",
      { onclick: () => signOut(), title: `${session.name}, ${session.role}` },
      `Sign out ${session.name}`,
    ),
  );
}

export function banners() {
  const { live, trouble, heardAt } = state;
  const blind = Object.keys(live.blind_devices);
  const named = blind.length === 1 ? live.blind_devices[blind[0]] : blind.slice(0, BLIND_DEVICES_NAMED).join(", ");
  const banner = (tone, headline, text) => h("p.banner", { class: tone }, icon(tone), h("strong", headline), text);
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
    blind.length > 0 &&
      banner(
        "warning",
        `No readings from ${count(blind.length, "device")}.`,
        named + (blind.length > BLIND_DEVICES_NAMED ? "…" : ""),
      ),
  );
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
      "When Forelight starts, it names the file that holds its token. ",
      h("code", "forelight token add"),
      " makes one in your own name.",
    ),
  );
}
