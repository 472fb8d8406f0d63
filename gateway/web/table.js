/** @import { Child } from "./dom.js" */
import { h } from "./dom.js";

/**
 * A column's heading, its cell, and its class: `figure` for numbers, `wide` for the one that takes the spare room,
 * `minor` for one that a phone leaves out.
 * @template Row
 * @typedef {[heading: string, cell: (row: Row) => Child, kind?: string]} Column
 */

/**
 * A panel that holds one table.
 * @template Row
 * @param {object} view
 * @param {string} view.title
 * @param {Child} [view.note] What stands beside the title.
 * @param {Column<Row>[]} view.columns
 * @param {Row[] | Error | undefined} view.rows
 * @param {(row: Row) => string | number} view.keyOf
 * @param {string} view.whenEmpty
 */
export function tablePanel({ title, note, columns, rows, keyOf, whenEmpty }) {
  const panel = (/** @type {Child} */ content) =>
    h("section.panel", { "aria-label": title }, h("header", {}, h("h2", {}, title), note), content);
  if (rows instanceof Error) return panel(h("p.quiet-note", {}, `Could not be read: ${rows.message}`));
  if (!rows?.length) return panel(h("p.quiet-note", {}, rows ? whenEmpty : "Loading…"));
  const head = columns.map(([heading, , kind]) => h("th", { scope: "col", class: kind }, heading));
  const body = rows.map((row) =>
    h("tr", { "data-key": keyOf(row) }, ...columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)))),
  );
  const table = h("table", {}, h("thead", {}, h("tr", {}, ...head)), h("tbody", {}, ...body));
  return panel(h("div.scroller", { tabindex: 0, role: "group", "aria-label": title }, table));
}

/**
 * @param {string} tone
 * @param {string} text
 * @param {string | null} [title]
 */
export function badge(tone, text, title) {
  return h("span.condition", { "data-tone": tone, title }, text);
}
