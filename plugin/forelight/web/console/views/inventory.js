// How the config and the network have changed, and where they disagree now.

import { h } from "../dom.js";
import { clock, count, words } from "../format.js";
import { paged } from "../lists.js";
import { badge, details, empty, facts, panel, serviceLink, table, waiting } from "../parts.js";
import { periodChooser } from "../period.js";
import { rowOf } from "../services.js";
import { detail, state } from "../state.js";

const MOST_CHANGES = 1000;
const CHANGES_FRESH_S = 3;
const CHANGES = {
  "config.loaded": ({ devices, services }) => [
    "Config taken up",
    `${count(devices, "device")}, ${count(services, "service")}`,
  ],
  "config.refused": ({ reason }) => ["Config refused", reason],
  "service.renamed": ({ former_name }) => ["Service renamed", `It was ${former_name}`],
  "service.removed": ({ paths_left }) => [
    "Service removed",
    paths_left.length > 0 && `Still lit: ${paths_left.join(" and ")}`,
  ],
  "intervention.found": ({ reason }) => ["Changed by someone", reason],
  "intervention.ended": ({ reason }) => ["Protected again", reason],
  "network.differs": ({ detail }) => ["Differs from the config", detail],
  "network.agrees": () => ["Agrees with the config"],
};

/** All that waits for a person: what it is, whose, and a sentence. */
export function openPoints() {
  const { notices, differences, services } = state.live;
  return [
    ...notices.map((notice) => ["Config", null, notice]),
    ...services.filter((row) => row.intervention).map((row) => ["Changed by someone", row.service, row.intervention]),
    ...differences.map(({ kind, subject, detail }) => [words(kind), subject, detail]),
  ];
}

const named = (subject) => (rowOf(subject) ? serviceLink(subject) : subject);

export function inventory() {
  const { live, network } = state;
  const found = detail("changes", { ...state.period, count: MOST_CHANGES }, CHANGES_FRESH_S);
  const points = openPoints();
  const point = ([what, subject, text]) =>
    h("article.card", h("h3", badge("warning", what), named(subject)), h("p", text));
  const sizes = facts({
    Services: String(live.services.length),
    Devices: String(live.devices),
    Sites: String(network.sites.size),
    Links: String(network.links.size),
  });
  const sync = live.differences.length > 0 && empty([h("code", "forelight sync"), " brings the config in line."]);
  return [
    periodChooser(),
    panel("list", "Changes", found.value ? changes(found.value) : waiting(found)),
    details(
      panel("about", "In force", sizes),
      panel(
        "points",
        "Needs a look",
        points.length ? paged(points, (shown) => shown.map(point)) : empty("Nothing."),
        sync,
      ),
    ),
  ];
}

function changes(events) {
  const line = (event) => {
    const [what, text] = CHANGES[event.event]?.(event) ?? [words(event.event), event.reason];
    return h(
      "tr",
      h("td", clock(event.time, state.live.time_s)),
      h("td.prose", what, event.subject !== "config" && [": ", named(event.subject)], h("p.dim", text)),
    );
  };
  if (!events.length) return empty("Nothing changed in this period.");
  return [
    paged(events, (shown) => table(["Time", "Change"], shown.map(line))),
    events.length === MOST_CHANGES && empty("These are the latest. Choose an earlier period for more."),
  ];
}
