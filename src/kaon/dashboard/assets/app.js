// Shows the view that the address names, and keeps it up to date.
//
// A view has a `title`, `load(place)`, and `render(data, place)`, which gives its elements.
// It may also have:
//
//   controls(place)   fields beside the title, which take effect as the user types
//   question(place)   fields that take effect when submitted. Its answer is loaded only once
//   draw(main, data)  for what is not made of elements
//   whenAway(data)    what to show instead while the server does not answer, if anything
//   one               the view for an address that has an ID
//   seconds           between updates
//   forAdmins         which tells others what they would see there
//   hasTab: false

import { askWhoCalls, isAdmin, keepCaller, keepSession, session } from "./api.js";
import { h, patch } from "./dom.js";
import { presentContact, presentHeader } from "./frame.js";
import { signIn, signOut } from "./login.js";
import { empty, link } from "./parts.js";
import { PastTheEnd, address, amended, here } from "./place.js";
import * as trail from "./trail.js";
import bandwidth from "./views/bandwidth.js";
import findings from "./views/findings.js";
import hosts from "./views/hosts.js";
import port from "./views/port.js";
import ports from "./views/ports.js";
import search from "./views/search.js";
import segments from "./views/segments.js";
import topology from "./views/topology.js";
import trace from "./views/trace.js";

const VIEWS = new Map(
  Object.entries({
    topology,
    ports: { ...ports, one: port },
    hosts,
    bandwidth,
    segments,
    trace,
    findings,
    search,
  }),
);
const USUAL_SECONDS = 3;
// After an update the page rests this many times as long, so a busy server is asked less often.
const REST = 10;
const LONGEST_REST_MS = 30_000;
const TYPING_MS = 200;
// After this long without an answer, the page stops calling itself live.
const SLOW_MS = 2000;

const main = document.querySelector("main");
let timer, slowTimer;
// Counts the updates that were asked for. Only the latest may show its answer.
let turn = 0;
// The `key` of the view on the page, its `data`, the `hash` that this answers, and `at` what time.
let shown = {};
let isPaused = false;
let whySignedOut;

function schedule(ms) {
  clearTimeout(timer);
  turn += 1;
  timer = setTimeout(update, ms);
}

async function update() {
  clearTimeout(slowTimer);
  if (isPaused || document.hidden) return;
  if (!session) return askForLogin();
  const [mine, place, started] = [turn, here(), performance.now()];
  const listed = VIEWS.get(place.name);
  const view = (place.id && listed?.one) || listed;
  let canShow = enter(view, place);
  const doubt = (contact, message) => {
    if (canShow && shown.hash !== place.hash) presentLoading(view, place);
    const instead = message && shown.data && view.whenAway?.(shown.data);
    if (instead) present(view, place, instead);
    presentContact(contact, message, shown.at);
  };
  let silence = "Kaon is slow to answer.";
  slowTimer = setTimeout(() => doubt("waiting", silence), SLOW_MS);
  try {
    // A view may answer from memory. This always asks the server, and brings a change of roles.
    const caller = await askWhoCalls();
    if (mine !== turn) return;
    silence = undefined;
    keepCaller(caller);
    canShow = enter(view, place);
    if (canShow && !(view.question && shown.hash === place.hash)) await load(view, place, mine);
    if (mine !== turn) return;
    presentContact("live");
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 401) return endSession();
    if (error instanceof PastTheEnd) return amend({ page: error.lastPage }, 0);
    if (error.status === undefined) console.error(error);
    doubt("away", error.message);
  }
  clearTimeout(slowTimer);
  const rest = Math.min(REST * (performance.now() - started), LONGEST_REST_MS);
  // After trouble there is no rest, so that the page is back as soon as the server is.
  schedule(Math.max((view?.seconds ?? USUAL_SECONDS) * 1000, silence ? 0 : rest));
}

/** Sets the page up for a view, unless it is there already. False if there is nothing to load. */
function enter(view, place) {
  const mayOpen = (each) => !each.forAdmins || isAdmin();
  const canShow = Boolean(view) && mayOpen(view);
  const key = `${place.name}/${place.id} ${isAdmin()}`;
  if (shown.key === key) return canShow;
  const isFirst = !shown.key;
  shown = { key };
  main.replaceChildren();
  presentHeader([...VIEWS].filter(([, each]) => each.hasTab !== false && mayOpen(each)));
  document.title = `${view?.title ?? "Not found"} · Kaon`;
  if (!view) {
    patch(main, empty("There is no such page", link("#/topology", "Go to the topology")));
  } else if (!canShow) {
    const advice = `${view.forAdmins} Sign in with the role admin to see it.`;
    patch(main, h("h1", null, view.title), empty("This view is for admins", advice));
  } else {
    presentLoading(view, place);
  }
  if (!isFirst) main.focus({ preventScroll: true });
  return canShow;
}

async function load(view, place, mine) {
  if (view.question) presentLoading(view, place);
  try {
    const data = await view.load(place);
    if (mine !== turn) return;
    present(view, place, view.render(data, place));
    view.draw?.(main, data);
    shown.data = data;
  } catch (error) {
    const isRefusal = error.status >= 400 && error.status < 500 && error.status !== 401;
    if (mine !== turn || !isRefusal) throw error;
    present(view, place, empty("Kaon cannot show this", error.message));
  }
  Object.assign(shown, { hash: place.hash, at: new Date() });
  trail.resume();
}

function present(view, place, content) {
  const controls = view.controls && h("form", { role: "search" }, view.controls(place));
  const top =
    (controls || view.question) &&
    h("div", { class: "top", "data-key": "top" }, h("h1", null, view.title), controls);
  const question =
    view.question && h("form", { class: "card question", "data-own": true }, view.question(place));
  patch(main, top, question, content);
  main.classList.remove("outdated");
}

function presentLoading(view, place) {
  shown = { key: shown.key };
  present(view, place, h("p", { class: "quiet", "data-key": "loading" }, "Loading…"));
}

/** The address has changed, so what is on the page answers another question. */
function move(ms) {
  main.classList.toggle("outdated", Boolean(shown.hash) && shown.hash !== location.hash);
  schedule(ms);
}

function amend(changes, ms) {
  history.replaceState(history.state, "", amended(changes));
  move(ms);
}

function endSession() {
  whySignedOut = "Your session has ended. Sign in to carry on where you were.";
  trail.mark();
  keepSession(null);
  schedule(0);
}

async function askForLogin() {
  isPaused = true;
  shown = {};
  main.replaceChildren();
  main.classList.remove("outdated");
  presentHeader([]);
  document.title = "Sign in · Kaon";
  try {
    await signIn(main, whySignedOut);
    whySignedOut = undefined;
    schedule(0);
  } catch (error) {
    presentContact("away", error.message);
    schedule(USUAL_SECONDS * 1000);
  } finally {
    isPaused = false;
  }
}

main.addEventListener("input", ({ target }) => {
  if (!target.closest("[role=search]")) return;
  amend({ [target.name]: target.value || undefined }, TYPING_MS);
});
main.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!event.target.matches(".question")) return;
  const given = [...new FormData(event.target)].filter(([, value]) => value);
  const asked = address(here().name, Object.fromEntries(given));
  if (asked !== location.hash) history.pushState(null, "", asked);
  trail.step();
  shown.hash = undefined;
  schedule(0);
});
addEventListener("click", ({ target }) => {
  if (target.id !== "sign-out") return;
  signOut();
  schedule(0);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || !session || event.target.matches("input, select")) return;
  event.preventDefault();
  const box = main.querySelector("[type=search]");
  if (box) box.focus();
  else location.assign("#/search");
});
addEventListener("hashchange", () => {
  trail.step();
  main.querySelector(".question")?.remove(); // its fields are those of the last address
  move(0);
});
document.addEventListener("visibilitychange", () => schedule(0));
// Back can revive a page with all that it showed and its token, even after a sign-out elsewhere.
addEventListener("pagehide", () => {
  trail.mark();
  isPaused = true;
  document.body.replaceChildren();
});
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
schedule(0);
