// A project's issues, with their filters.

/** @import { Live } from "./live.js" */
/** @import { Freshness, Issue, LimitStatus, Page } from "./types.js" */
import { ageOf, limitMark, stamp } from "./age.js";
import { entered, h, link } from "./dom.js";
import { empty } from "./empty.js";
import { count, words } from "./format.js";
import { distinct, Paged } from "./paged.js";

const STATES = ["open", "closed", "all"];

export class Issues {
  #text = "";
  #state = "open";
  /** @type {Paged<Page & { issues: Issue[] }>} */
  #paged;
  #live;

  /** @param {Live} live */
  constructor(live) {
    this.#live = live;
    this.#paged = new Paged(live, "issues", { state: this.#state });
  }

  routes() {
    return this.#paged.routes();
  }

  /** @param {string} state */
  #choose(state) {
    this.#state = state;
    this.#paged = new Paged(this.#live, "issues", { state });
  }

  #filters() {
    const text = { type: "search", placeholder: "Filter", "aria-label": "Filter issues" };
    const options = STATES.map((value) => h("option", { value, selected: value === this.#state }, words(value)));
    return h(
      "div.filters",
      {},
      h("input", { ...text, value: this.#text, oninput: (event) => (this.#text = entered(event)) }),
      h("select", { "aria-label": "State", oninput: (event) => this.#choose(entered(event)) }, ...options),
    );
  }

  render() {
    const [pages, ending, terms] = [this.#paged.pages(), this.#paged.ending(), this.#text.toLowerCase().split(/\s+/)];
    const entries = pages.flatMap((list) => list.issues.map((issue) => ({ issue, list })));
    const listed = distinct(entries, ({ issue }) => issue.id);
    const shown = listed.filter(({ issue }) => {
      const text = [nameOf(issue), issue.title, issue.assignee, ...issue.labels].join(" ").toLowerCase();
      return terms.every((term) => text.includes(term));
    });
    const [first, none] = [pages[0], this.#state === "all" ? "No issues" : `No ${this.#state} issues`];
    return h(
      "section.panel.issues",
      { "aria-label": "Issues" },
      h(
        "header",
        {},
        h("h2", {}, "Issues"),
        first && h("span.count", {}, `${count(listed.length)}${pages.at(-1)?.next ? "+" : ""}`),
        this.#filters(),
      ),
      h("ul.cards", {}, ...shown.map(({ issue, list }) => issueCard(issue, list))),
      shown.length === 0 && !ending && empty("inbox", listed.length > 0 ? "No issue matches" : none),
      ending,
      shown.length === 0 && first && h("footer", {}, limitMark(first.rateLimitStatus), stamp(first)),
    );
  }
}

/** @param {Issue} issue */
function nameOf({ id }) {
  return /^\d+$/.test(id) ? `#${id}` : id;
}

/**
 * @param {Issue} issue
 * @param {Freshness & { receivedAt: number, rateLimitStatus: LimitStatus }} list
 */
function issueCard(issue, list) {
  return h(
    "li.card.issue",
    { "data-key": issue.id, "data-expired": ageOf(list, list.receivedAt).state === "expired" },
    h(
      "div.title",
      {},
      limitMark(list.rateLimitStatus),
      h("span.number", {}, nameOf(issue)),
      h("h3", {}, link(issue.url, issue.title)),
    ),
    h(
      "div.labels",
      {},
      issue.state !== "open" && h("span.tag", {}, words(issue.state)),
      ...issue.labels.map((label) => h("bdi.label", {}, label)),
      h("bdi.meta", {}, issue.assignee ?? "Unassigned"),
    ),
    stamp(list),
  );
}
