// Buttons that change something, the question that they ask first, and the notice of what came of it.

import { send } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./parts.js";
import { change, refresh, state } from "./state.js";

const NOTICE_MS = 8000;
const NO_ANSWER = "The loop did not answer. Check whether it took effect.";

/** With a `question`, it asks first. */
export function action(label, { route, body = {}, bodies = [body], done, question, style = "", ...properties }) {
  const run = () => act(route, bodies, done);
  const isReadOnly = state.session.role !== "operator";
  const onclick = question ? () => change({ question: { text: question, label, run } }) : run;
  const limits = isReadOnly && { disabled: true, title: "Your token is read-only" };
  return h("button", { key: label, class: style, onclick, ...properties, ...limits }, label);
}

export async function act(route, bodies, done) {
  const problems = [];
  for (const body of bodies) {
    await send(route, body).catch((error) => problems.push(error.status ? error.message : NO_ANSWER));
  }
  const share = bodies.length > 1 ? `${problems.length} of ${bodies.length} failed: ` : "";
  if (problems.length) tell(share + problems[0], "failed");
  else tell(done, "ok");
  await refresh();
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

export function tell(text, tone) {
  const notice = { text, tone };
  change({ notice });
  setTimeout(() => state.notice === notice && change({ notice: null }), NOTICE_MS);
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
    h("p", { id: "question" }, text),
    h(
      "div.buttons",
      h("button", { onclick: close }, "Not now"),
      h("button.primary", { onclick: (event) => (close(event), run()) }, label),
    ),
  );
}

export function notice() {
  return h("div.notices", { role: "status" }, state.notice && h("p", icon(state.notice.tone), state.notice.text));
}
