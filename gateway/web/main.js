// The page: signing in, choosing a view, and keeping it current while it can be seen.

/** @import { Budget, Project } from "./types.js" */
import { get, Refusal, send, signIn } from "./api.js";
import { banner, limitOf } from "./banner.js";
import { h, patch } from "./dom.js";
import { loading, noProjects, signedOut } from "./empty.js";
import { clock } from "./format.js";
import { icon } from "./icons.js";
import { ProjectView } from "./project.js";
import { TrafficView } from "./traffic.js";

const POLL_INTERVAL = 2000;
/** Cards that only fly past are not asked for. */
const SCROLL_REST = 150;

/** @type {Awaited<ReturnType<typeof signIn>> | undefined} */
let session;
/** @type {{ views: ProjectView[], configPath: string | null } | undefined} */
let projects;
/** @type {Budget[]} */
let budgets = [];
let answeredAt = 0;
let isGatewayAway = false;
let isDatabaseAway = false;
let exhaustedUntil = 0;
let pendingRender = 0;
let pendingWatch = 0;
let polling = Promise.resolve();

const traffic = new TrafficView(invalidate);

function currentView() {
  if (location.hash === "#/traffic") return traffic;
  return projects?.views.find(({ project }) => location.hash === `#/projects/${project.name}`) ?? projects?.views[0];
}

async function poll() {
  try {
    if (!session?.isSignedIn || location.hash.startsWith("#ticket=")) {
      const latest = await signIn();
      session = { ...latest, hadTicket: !latest.isSignedIn && (latest.hadTicket || Boolean(session?.hadTicket)) };
    }
    if (session.isSignedIn) await load();
    [answeredAt, isGatewayAway] = [Date.now(), false];
  } catch (error) {
    isGatewayAway = !(error instanceof Refusal && error.status === 401);
    if (!isGatewayAway) forget();
  }
  render();
}

async function load() {
  if (!projects) {
    /** @type {{ projects: Project[], configPath: string | null }} */
    const list = await get("/api/projects");
    projects = { ...list, views: list.projects.map((project) => new ProjectView(project, invalidate)) };
  }
  const refreshed = currentView() === traffic && traffic.refresh();
  [{ budgets, isDatabaseAway = false }] = await Promise.all([get("/api/budgets"), refreshed]);
}

/** A gateway that has restarted knows no session, and may have other projects. */
function forget() {
  for (const view of projects?.views ?? []) view.watch(false);
  [session, projects, budgets] = [session && { ...session, isSignedIn: false }, undefined, []];
}

/** Polls never overlap, so an older answer cannot replace a newer one. */
function pollNow() {
  polling = polling.then(poll);
  return polling;
}

async function exhaust() {
  const reply = await send("/api/demo/exhaust", { method: "POST" });
  exhaustedUntil = Date.parse((await reply.json()).resetAt);
  invalidate();
}

function demoControls() {
  const isOn = Date.now() < exhaustedUntil || budgets.some((budget) => budget.isLimited);
  const title = "Spends the simulated quota. It comes back by itself within 90 seconds.";
  const state = { role: "switch", "aria-checked": String(isOn), "aria-disabled": String(isOn) };
  return h(
    "div.demo",
    {},
    h("span.simulated", {}, "Demo: simulated GitHub"),
    h("button.switch", { type: "button", title, ...state, onclick: isOn ? null : exhaust }, "Exhaust the quota"),
  );
}

function topBar() {
  const view = currentView();
  const tab = (/** @type {string} */ href, /** @type {string} */ name, /** @type {boolean} */ isCurrent) =>
    h("a", { href, "aria-current": isCurrent && "page" }, name);
  const tabs = projects?.views.map((it) => tab(`#/projects/${it.project.name}`, it.project.name, it === view));
  const first = tabs?.length ? tabs : [tab("#/", "Projects", view !== traffic)];
  return h(
    "header.top",
    {},
    h("h1", {}, h("img", { src: "/_/icon.svg", alt: "", width: 22, height: 22 }), "Forgegate"),
    projects && h("nav", { "aria-label": "Views" }, ...first, tab("#/traffic", "Traffic", view === traffic)),
    session?.isDemo && session.isSignedIn && demoControls(),
  );
}

function awayBanner() {
  const since = answeredAt ? ` What is shown is from ${clock(answeredAt, true)} or before.` : "";
  const line = h("p", {}, icon("cross"), h("span", {}, h("strong", {}, "The gateway does not answer."), since));
  return h("div.banner.away", { role: "status" }, line);
}

function databaseBanner() {
  const effects = " Reads go on with a share of each limit. Queued writes and webhooks are refused.";
  const line = h("p", {}, icon("warning"), h("span", {}, h("strong", {}, "The database is away."), effects));
  return h("div.banner", { role: "status" }, line);
}

function content() {
  if (session && !session.isSignedIn) return h("div.panel.alone", {}, signedOut(session));
  if (!projects) return loading();
  return currentView()?.render(budgets) ?? h("div.panel.alone", {}, noProjects(projects.configPath));
}

function render() {
  cancelAnimationFrame(pendingRender);
  pendingRender = 0;
  const root = document.getElementById("app");
  const main = h("main", { "data-away": isGatewayAway }, content());
  const warning = isDatabaseAway && !budgets.some(limitOf) ? databaseBanner() : banner(budgets);
  if (root) patch(root, [topBar(), isGatewayAway ? awayBanner() : warning, main]);
  document.title = budgets.some(limitOf) ? "Limited · Forgegate" : "Forgegate";
  if (!pendingWatch) watch();
}

function invalidate() {
  pendingRender ||= requestAnimationFrame(render);
}

function watch() {
  pendingWatch = 0;
  const seen = document.hidden ? undefined : currentView();
  for (const view of projects?.views ?? []) view.watch(view === seen);
}

function watchAfterRest() {
  clearTimeout(pendingWatch);
  pendingWatch = setTimeout(watch, SCROLL_REST);
}

function wake() {
  render();
  if (!document.hidden) pollNow();
}

/** @param {KeyboardEvent} event */
function focusFilter(event) {
  const filter = document.querySelector("input");
  if (event.key !== "/" || event.target instanceof HTMLInputElement || !filter) return;
  event.preventDefault();
  filter.focus();
}

// Handlers only change state, and the page follows.
addEventListener("click", invalidate);
addEventListener("input", watchAfterRest);
addEventListener("input", invalidate);
addEventListener("scroll", watchAfterRest);
addEventListener("resize", watchAfterRest);
addEventListener("keydown", focusFilter);
addEventListener("hashchange", wake);
document.addEventListener("visibilitychange", wake);
setInterval(() => document.hidden || render(), 1000);

// A tab that opens in the background signs in all the same, before its ticket expires.
await pollNow();
for (;;) {
  await new Promise((resume) => setTimeout(resume, POLL_INTERVAL));
  if (!document.hidden) await pollNow();
}
