// Lists that may have thousands of rows: they are filtered, sorted, and drawn a page at a time.

import { h } from "./dom.js";
import { columnHead, empty, table } from "./parts.js";
import { address, change, PAGE_ROWS, state } from "./state.js";

const wordsOfRows = new WeakMap();
// Rows are new each second, but the names in them are not.
const plainWords = new Map();

/** Case, accents and the marks between words do not count, so "new york" finds New_York. */
const plain = (text) =>
  text
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .replace(/[ _-]+/g, " ")
    .toLowerCase();

function plainWord(word) {
  if (!plainWords.has(word)) plainWords.set(word, plain(String(word ?? "")));
  return plainWords.get(word);
}

/** `wordsOf` gives the texts by which a row is found. */
export function filtered(rows, wordsOf) {
  const wanted = plain(state.filter).trim();
  const isWanted = (word) => plainWord(word).includes(wanted);
  const matches = (row) => {
    if (!wordsOfRows.has(row)) wordsOfRows.set(row, wordsOf(row));
    return wordsOfRows.get(row).some(isWanted);
  };
  return wanted ? rows.filter(matches) : rows;
}

/** Typing drops the chosen row, so that the details are always those of a row that matches. */
export function filterBox(label) {
  const oninput = (event) => {
    if (location.hash !== address(state.view)) history.replaceState(null, "", address(state.view));
    change({ filter: event.target.value, chosen: null, rowsShown: PAGE_ROWS });
  };
  const names = { placeholder: label, "aria-label": label, "aria-keyshortcuts": "/" };
  return h("input", { type: "search", value: state.filter, oninput, ...names });
}

const collator = new Intl.Collator("en", { numeric: true });

/** `columns` maps each heading to the value by which it sorts, or to null. Rows without that value come last. */
export function sorted(columns, rows) {
  if (!state.sort) return rows;
  const { heading, sign } = state.sort;
  const compare = (one, other) => (typeof one === "string" ? collator.compare(one, other) : one - other);
  return rows
    .map((row) => [columns[heading](row), row])
    .sort(([one], [other]) => (one === null) - (other === null) || sign * compare(one, other))
    .map(([, row]) => row);
}

export function longTable(columns, rows, line) {
  const sortable = (text) => {
    const sign = state.sort?.heading === text ? state.sort.sign : 0;
    const onclick = () => change({ sort: { heading: text, sign: -sign || 1 } });
    const order = sign !== 0 && (sign > 0 ? "ascending" : "descending");
    return columnHead(text, { "aria-sort": order }, (label) => h("button.sort", { onclick }, label));
  };
  const headings = Object.keys(columns).map((text) => (columns[text] ? sortable(text) : text));
  return paged(rows, (shown) => table(headings, shown.map(line)));
}

export function paged(rows, draw) {
  const more = rows.length - state.rowsShown;
  const onclick = () => change({ rowsShown: state.rowsShown + 4 * PAGE_ROWS });
  return [draw(rows.slice(0, state.rowsShown)), more > 0 && empty(h("button", { onclick }, `Show more of ${more}`))];
}
