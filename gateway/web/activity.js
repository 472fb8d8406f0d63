// The queue, the events and the jobs.

/** @import { Job, RecordedEvent, Write } from "./types.js" */
import { h, link } from "./dom.js";
import { clock, count, words } from "./format.js";
import { badge, tablePanel } from "./table.js";

/** @type {Record<string, [tone: string, text: string]>} */
const WRITE_STATES = {
  pending: ["busy", "Pending"],
  waiting_for_rate_limit: ["busy", "Waiting for reset"],
  sending: ["busy", "Sending"],
  failed_permanent: ["bad", "Failed"],
  outcome_unknown: ["bad", "Outcome unknown"],
};

/** @type {Record<string, string>} */
const JOB_TONES = { succeeded: "good", running: "busy", pending: "busy", skipped: "quiet" };

/** The states that the queue's panel lists. */
export const OPEN_STATES = Object.keys(WRITE_STATES);

/**
 * @param {Write} write
 * @param {(write: Write, action: string) => void} act
 */
function writeButtons(write, act) {
  const button = (/** @type {string} */ action) => {
    const label = `${words(action)} ${write.action} on ${write.target}`;
    return h("button", { type: "button", "aria-label": label, onclick: () => act(write, action) }, words(action));
  };
  const hasStopped = write.state === "failed_permanent" || write.state === "outcome_unknown";
  return h("span.buttons", {}, hasStopped && button("retry"), write.state !== "sending" && button("cancel"));
}

/** @param {Write} write */
function writeState({ state, needsCredential }) {
  const [tone, text] = WRITE_STATES[state] ?? ["quiet", words(state)];
  return needsCredential ? badge("busy", "Needs its token", "It goes when its caller next calls") : badge(tone, text);
}

/**
 * @param {{ writes: Write[], next: number | null } | Error | undefined} page
 * @param {(write: Write, action: string) => void} act
 * @param {string} refusal Why the last button had no effect, if it had none.
 */
export function queuePanel(page, act, refusal) {
  const isCut = page && !(page instanceof Error) && page.next !== null;
  return tablePanel({
    title: "Queue",
    note: h("span.note", { role: "alert" }, refusal || (isCut && "The oldest are shown")),
    rows: page instanceof Error ? page : page?.writes,
    keyOf: (write) => write.id,
    whenEmpty: "No write is waiting.",
    columns: [
      ["Queued", (write) => clock(write.createdAt, true), "minor"],
      ["State", writeState],
      ["Actor", (write) => h("bdi", {}, write.actor), "minor"],
      ["Write", (write) => h("bdi", { title: write.action }, `${write.target} · ${write.action}`), "wide"],
      ["Last error", (write) => h("bdi.meta", { title: write.lastError }, write.lastError), "wide minor"],
      ["Attempts", (write) => count(write.attempts), "figure minor"],
      ["Actions", (write) => writeButtons(write, act), "figure"],
    ],
  });
}

/** @param {RecordedEvent} event */
function subject({ repository, pull, issue, title, url }) {
  const item = pull ?? issue;
  return link(url, `${repository}${item === null ? "" : `#${item}`} ${title ?? ""}`);
}

/** @param {{ events: RecordedEvent[] } | Error | undefined} page */
export function eventsPanel(page) {
  return tablePanel({
    title: "Events",
    rows: page instanceof Error ? page : page?.events.toReversed(),
    keyOf: (event) => event.id,
    whenEmpty: "No event yet. Webhooks and watched projects give them.",
    columns: [
      ["Time", (event) => clock(event.recordedAt, true), "minor"],
      ["Event", (event) => words(event.kind)],
      ["About", subject, "wide"],
    ],
  });
}

/** @param {{ jobs: Job[] } | Error | undefined} page */
export function jobsPanel(page) {
  return tablePanel({
    title: "Jobs",
    rows: page instanceof Error ? page : page?.jobs,
    keyOf: (job) => job.id,
    whenEmpty: "No job yet. Triggers in the config start them.",
    columns: [
      ["Job", (job) => String(job.id), "minor"],
      ["State", (job) => badge(JOB_TONES[job.state] ?? "bad", words(job.state), job.reason)],
      ["Trigger", (job) => job.trigger],
      ["About", (job) => subject(job.event), "wide"],
    ],
  });
}
