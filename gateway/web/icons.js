import { svg } from "./dom.js";

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2z";
const DOT = "M8 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8z";

/** The strokes of each icon, and what of it is filled. */
const SHAPES = {
  aging: [DOT, "M8 4a4 4 0 0 0 0 8z"],
  blocked: [`${RING}M5.5 8h5`],
  check: [`${RING}M5.5 8.2l1.8 1.8 3.2-3.8`],
  chevron: ["M4.5 6.5L8 10l3.5-3.5"],
  clock: [`${RING}M8 5v3l2 1.5`],
  comment: ["M2.5 3.5h11v7.5H8l-3 2.5V11H2.5z"],
  cross: [`${RING}M6 6l4 4M10 6l-4 4`],
  fresh: [DOT, DOT],
  inbox: ["M2 9l1.8-5.5h8.4L14 9v3.5H2zM2 9h3.5l1 1.5h3l1-1.5H14"],
  lock: ["M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5"],
  none: ["M5 8h6"],
  stale: [DOT],
  unknown: [`${RING}M6.4 6.5a1.6 1.6 0 1 1 1.6 1.8v.4M8 11v.01`],
  warning: ["M8 2.2l6.3 11H1.7zM8 6.5v3M8 11.3v.01"],
};

/** @typedef {keyof typeof SHAPES} IconName */

/**
 * An icon. Without a `label` it is decoration, which screen readers skip.
 * @param {IconName} name
 * @param {string} [label]
 */
export function icon(name, label) {
  const [strokes, filled] = SHAPES[name];
  const role = label ? { role: "img", "aria-label": label } : { "aria-hidden": "true" };
  return svg(
    "svg",
    { class: `icon icon-${name}`, viewBox: "0 0 16 16", ...role },
    svg("path", { d: strokes }),
    filled && svg("path", { d: filled, class: "filled" }),
  );
}
