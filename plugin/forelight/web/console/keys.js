// The keys that work on every view. A list is one stop for Tab, and the arrows go through its rows.

import { address, change } from "./state.js";

const STEPS = { ArrowDown: 1, ArrowUp: -1 };

export function followKeys(event, views) {
  const isTyping = event.target.closest("input, select, dialog");
  if (isTyping || event.defaultPrevented || event.ctrlKey || event.altKey || event.metaKey) return;
  const search = event.key === "/" && document.querySelector("input[type=search]");
  if (views[event.key - 1]) location.hash = address(views[event.key - 1]);
  else if (STEPS[event.key]) stepThroughRows(event);
  else if (search) {
    event.preventDefault();
    search.focus();
  }
}

function stepThroughRows(event) {
  const links = [...(event.target.closest(".content")?.querySelectorAll(".choice td:first-child a") ?? [])];
  const next = links[links.indexOf(event.target) + STEPS[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
  history.replaceState(null, "", next.href);
  change({ chosen: next.dataset.key });
}

/** On a narrow screen, this also scrolls to them. */
export const focusDetails = () => (document.querySelector(".detail") ?? document.querySelector("main")).focus();
