// Buttons that change something, the question that they ask first, and the notice of what came of it.

import { send } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./parts.js";
import { change, refresh, state } from "./state.js";

const NOTICE_MS = { failed: 20_000, other: 8000 };
const NOTICES_SHOWN = 3;
const NO_ANSWER = "The loop did not answer. Check whether it took effect.";

/** The second half of a double click would hit whatever the first has put there. */
const once = (handle) => (event) => event.detail > 1 || handle(event);

/** With a `question`, it asks first. `done` is the notice, or is given each answer and tells of it itself. */
export function action(label, { route, body = {}, bodies = [body], done, question, ...properties }) {
  const run = () => act(route, bodies, done);
  return operatorButton(label, question ? () => ask(question, label, run) : run, properties);
}

export function operatorButton(label, run, { style = "", ...properties } = {}) {
  const limits = state.session.role !== "operator" && { disabled: true, title: "Your token is read-only" };
  return h("button", { key: label, class: style, onclick: once(run), ...properties, ...limits }, label);
}

/** Without `run`, there is nothing to agree to. */
export const ask = (text, label, run) => change({ question: { text, label, run } });

export async function act(route, bodies, done) {
  const [answers, problems] = [[], []];
  for (const body of bodies) {
    await send(route, body).then(
      (answer) => answers.push(answer),
      (error) => problems.push(error.status ? error.message : NO_ANSWER),
    );
  }
  const share = bodies.length > 1 ? `${problems.length} of ${bodies.length} failed: ` : "";
  if (problems.length) tell(share + problems[0], "failed");
  else if (typeof done === "string") tell(done, "ok");
  await refresh();
  if (typeof done !== "string") answers.forEach((answer) => done(answer));
}

/** `fetchText` gives the content of the file. */
export function downloadButton(label, fileName, fetchText) {
  const onclick = async () => {
    try {
      const href = URL.createObjectURL(new Blob([await fetchText()], { type: "application/octet-stream" }));
      Object.assign(document.createElement("a"), { href, download: fileName }).click();
      URL.revokeObjectURL(href);
    } catch (error) {
      tell(error.message, "failed");
    }
  };
  return h("button", { onclick }, label);
}

/** It takes the place of the last notice `about` the same thing. */
export function tell(text, tone, about = tone === "failed" ? text : "") {
  const notice = { text, tone, about };
  const keep = (isKept) => change({ notices: state.notices.filter(isKept) });
  keep((other) => other.about !== about);
  change({ notices: [...state.notices, notice].slice(-NOTICES_SHOWN) });
  setTimeout(() => keep((other) => other !== notice), NOTICE_MS[tone] ?? NOTICE_MS.other);
}

export function question() {
  if (!state.question) return null;
  const { text, label, run } = state.question;
  const close = (event) => event.target.closest("dialog").close();
  return h(
    "dialog",
    {
      mounted: (dialog) => dialog.showModal(),
      onclose: () => change({ question: null }),
      "aria-labelledby": "question",
    },
    h("div.question", { id: "question" }, text),
    h(
      "div.buttons",
      h("button", { onclick: once(close) }, run ? "Not now" : "Close"),
      run && h("button.primary", { onclick: once((event) => (close(event), run())) }, label),
    ),
  );
}

export function notice() {
  const line = ({ text, tone, about }) => h("p", { key: about, class: tone }, icon(tone), text);
  return h("div.notices", { role: "status" }, state.notices.map(line));
}
