// A plot for each budget: what was left, the reserves, and where it is heading.

/** @import { Budget } from "./types.js" */
import { limitOf } from "./banner.js";
import { h, svg } from "./dom.js";
import { empty } from "./empty.js";
import { clock, count, upcoming } from "./format.js";

/** @typedef {[time: number, remaining: number]} Point */

/**
 * Where the budget will stand at `end`, or when it runs out before, at the rate since it last rose.
 * @param {Budget} budget
 * @param {Point} latest
 * @param {number} end
 * @returns {Point}
 */
function projection({ history, runsOutAt }, [now, left], end) {
  const risen = history.findLastIndex(([, remaining], place) => remaining > (history[place - 1]?.[1] ?? remaining));
  // Just after a reset, the gateway's own forecast still counts the burst that emptied the last window.
  const isNewWindow = history[risen - 1]?.[1] === 0 && now - (history[risen]?.[0] ?? 0) < 300_000;
  if (runsOutAt && left > 0 && !isNewWindow) return [Math.min(Date.parse(runsOutAt), end), 0];
  const [since, before] = history.slice(Math.max(risen, 0)).find(([time]) => time > now - 300_000) ?? [now, left];
  const rate = now - since > 5000 ? Math.max(0, before - left) / (now - since) : 0;
  return rate * (end - now) > left ? [now + left / rate, 0] : [end, left - rate * (end - now)];
}

/**
 * @param {Budget} budget
 * @param {number} left
 * @param {number} limit
 */
function plot(budget, left, limit) {
  const [now, window] = [Date.now(), budget.windowSeconds * 1000];
  const end = Math.max(now, budget.resetAt ? Date.parse(budget.resetAt) : now);
  const sampled = Math.min(budget.history[0]?.[0] ?? now, now - 1000 - (end - now) / 12);
  const start = Math.max(Math.min(end - window, now - window / 4), sampled);
  const x = (/** @type {number} */ time) => (((time - start) / (end - start)) * 100).toFixed(2);
  const y = (/** @type {number} */ remaining) => (100 - Math.min(remaining / limit, 1) * 100).toFixed(2);
  const path = (/** @type {Point[]} */ points) => `M${points.map(([t, r]) => `${x(t)} ${y(r)}`).join("L")}`;
  /** @type {Point} */
  const latest = [now, left];
  const past = [...budget.history.filter(([time]) => time >= start && time < now), latest];
  const heading = projection(budget, latest, end);
  const outlook = heading[1] > 0 ? `About ${count(heading[1])} at reset` : `Runs out at ${clock(heading[0])}`;
  const reserves = Object.entries(budget.reserves ?? {}).map(([priority, kept]) =>
    svg(
      "rect",
      { class: "reserve", x: 0, width: 100, y: y(kept), height: (kept / limit) * 100 },
      svg("title", {}, `At ${count(kept)} left, ${priority} reads stop`),
    ),
  );
  const label = `${count(left)} of ${count(limit)} left. ${outlook}`;
  return [
    svg(
      "svg",
      { class: "plot", viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
      svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
      ...reserves,
      svg("path", { class: "area", d: `${path(past)}V100H${x(past[0]?.[0] ?? now)}z` }),
      svg("path", { class: "past", d: path(past) }),
      svg("path", { class: "projection", d: path([latest, heading]) }),
      svg("path", { class: "now", d: `${path([latest])}h0` }),
    ),
    h("div.axis", {}, h("span", {}, clock(start)), left > 0 && h("span", {}, outlook), h("span", {}, clock(end))),
  ];
}

/**
 * @param {Budget} budget
 * @returns {[tone: string, text: string]}
 */
function condition(budget) {
  if (budget.isLimited) return ["bad", "Limited"];
  if (limitOf(budget)) return ["busy", "In reserve"];
  return budget.pacedPerHour === null ? ["good", "On pace"] : ["busy", `Paced to ${count(budget.pacedPerHour)}/h`];
}

/**
 * @param {Budget} budget
 * @param {boolean} showsAccount
 */
function budgetPlot(budget, showsAccount) {
  const { upstream, account, resource, remaining, limit, resetAt, isEstimate, spentOutside } = budget;
  const [tone, text] = condition(budget);
  const left = remaining === null ? "?" : `${isEstimate ? "≈" : ""}${count(remaining)}`;
  return h(
    "figure.budget",
    { "data-key": `${upstream} ${account} ${resource}`, "data-tone": tone },
    h(
      "figcaption",
      {},
      h("strong", {}, `${upstream} ${resource}`),
      showsAccount && h("bdi.meta", { title: account }, account),
      h("span.condition", {}, text),
      h("span.left", {}, h("strong", {}, left), limit !== null && ` / ${count(limit)}`),
    ),
    ...(remaining !== null && limit ? plot(budget, remaining, limit) : []),
    h(
      "p.meta",
      {},
      resetAt && h("span", {}, `Resets ${upcoming(resetAt)}`),
      spentOutside > 0 && h("span", {}, `${count(spentOutside)} spent outside`),
    ),
  );
}

/**
 * @param {Budget[]} shown
 * @param {Budget[]} all
 */
export function budgetPlots(shown, all) {
  const hasSeveralAccounts = (/** @type {Budget} */ { upstream, account }) =>
    all.some((other) => other.upstream === upstream && other.account !== account);
  const legend = ["Remaining", "Projected", "Reserves"].map((name) => h(`span.key.${name.toLowerCase()}`, {}, name));
  return h(
    "section.panel.budgets",
    { "aria-label": "Budgets" },
    h("header", {}, h("h2", {}, "Budgets"), h("div.legend", { "aria-hidden": "true" }, ...legend)),
    shown.length === 0
      ? empty("inbox", "No budget is known yet", h("p", {}, "A provider states its budget when it is first called."))
      : h("div.plots", {}, ...shown.map((budget) => budgetPlot(budget, hasSeveralAccounts(budget)))),
  );
}
