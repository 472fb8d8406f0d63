// What stands where there is nothing to show, and says why.

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
/** @import { LimitStatus, Problem } from "./types.js" */
import { h } from "./dom.js";
import { upcoming } from "./format.js";
import { icon } from "./icons.js";

/** @type {Record<string, [IconName, string]>} */
const REASONS = {
  limited: ["warning", "Rate limited"],
  no_token: ["lock", "No token"],
  token_rejected: ["lock", "The token was rejected"],
  not_permitted: ["lock", "Not permitted"],
  not_found: ["unknown", "Not found, or hidden from this token"],
  unsupported: ["none", "Not supported"],
  unreachable: ["cross", "The provider is unreachable"],
};

const EXAMPLE = `projects:
  my-project:
    repo: octo/app
    scm: { plugin: github }
    tracker: { plugin: github }`;

/**
 * @param {IconName} shape
 * @param {string} heading
 * @param {Child[]} details
 */
export function empty(shape, heading, ...details) {
  return h("div.empty", {}, icon(shape), h("h3", {}, heading), ...details);
}

export function loading() {
  return h("p.quiet-note", {}, "Loading…");
}

/** @param {{ error: Problem, rateLimitStatus: LimitStatus }} answer */
export function failure({ error, rateLimitStatus: { resetAt } }) {
  const [shape, heading] = REASONS[error.reason] ?? ["warning", "Could not be read"];
  return empty(shape, heading, h("p", {}, resetAt ? `Nothing is cached. Resets ${upcoming(resetAt)}` : error.message));
}

/** @param {string | null} configPath */
export function noProjects(configPath) {
  return empty(
    "inbox",
    "No projects yet",
    h("p", {}, "To see its pull requests and issues, add one to ", h("code", {}, configPath ?? "your config"), ":"),
    h("pre", {}, EXAMPLE),
    h("p", {}, "Then run ", h("code", {}, "forgegate stop"), " and ", h("code", {}, "forgegate open"), "."),
  );
}

/** @param {{ isDemo: boolean, hadTicket: boolean }} session */
export function signedOut({ isDemo, hadTicket }) {
  const advice = isDemo ? "Open the link that this command printed:" : "To sign in, run this on the gateway's machine:";
  return empty(
    "lock",
    hadTicket ? "That link has expired" : "You are not signed in",
    h("p", {}, advice),
    h("pre", {}, isDemo ? "forgegate demo" : "forgegate open"),
  );
}
