// Shows the view that the address names, and keeps it up to date.
//
// A view has a `title`, `load(place)`, and `render(data, place)`, which gives its elements. It may
// have `controls(place)`, which go beside the title; `seconds` between updates; `draw(main, data)`
// for what is not made of elements; and `forAdmins`, which tells others what they would see there.

import { isAdmin, keepSession, session } from "./api.js";
import { h, patch } from "./dom.js";
import { signIn, signOut } from "./login.js";
import { empty, link } from "./parts.js";
import { amended, here } from "./place.js";
import bandwidth from "./views/bandwidth.js";
import findings from "./views/findings.js";
import hosts from "./views/hosts.js";
import port from "./views/port.js";
import ports from "./views/ports.js";
import segments from "./views/segments.js";
import topology from "./views/topology.js";

const VIEWS = new Map(Object.entries({ topology, ports, hosts, bandwidth, segments, findings }));
const USUAL_SECONDS = 3;
// After an update the page rests this many times as long, so a busy server is asked less often.
const REST = 10;
const LONGEST_REST_MS = 30_000;
const TYPING_MS = 200;

const [header, trouble, main] = ["header", "#trouble", "main"].map((s) =>
  document.querySelector(s),
);
let timer;
// Counts the updates that were asked for. Only the latest may show its answer.
let turn = 0;
// The view that is on the page, and when its data arrived.
let shown = {};
let isSigningIn = false;
let whySignedOut;

function schedule(ms) {
  clearTimeout(timer);
  turn += 1;
  timer = setTimeout(update, ms);
}

async function update() {
  if (isSigningIn || document.hidden) return;
  if (!session) return askForLogin();
  const [mine, place, started] = [turn, here(), performance.now()];
  const view = place.name === "ports" && place.id ? port : VIEWS.get(place.name);
  const key = `${place.name}/${place.id}`;
  if (shown.key !== key) enter(key, view, place);
  if (!view || (view.forAdmins && !isAdmin())) return;
  try {
    const data = await view.load(place);
    if (mine !== turn) return;
    present(view, place, view.render(data, place));
    shown.at = new Date();
    view.draw?.(main, data);
    patch(trouble);
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 401) return endSession();
    explain(error, view, place);
  }
  const rest = Math.min(REST * (performance.now() - started), LONGEST_REST_MS);
  if (mine === turn) schedule(Math.max((view.seconds ?? USUAL_SECONDS) * 1000, rest));
}

function enter(key, view, place) {
  const isFirst = !shown.key;
  shown = { key };
  main.replaceChildren();
  patch(trouble);
  presentHeader(place);
  document.title = `${view?.title ?? "Not found"} · Kaon`;
  if (!view) {
    patch(main, empty("There is no such page", link("#/topology", "Go to the topology")));
  } else if (view.forAdmins && !isAdmin()) {
    const advice = `${view.forAdmins} Sign in with the role admin to see it.`;
    patch(main, h("h1", null, view.title), empty("This view is for admins", advice));
  } else {
    present(view, place, h("p", { class: "quiet", "data-key": "loading" }, "Loading…"));
  }
  scrollTo(0, 0);
  if (!isFirst) main.focus({ preventScroll: true });
}

function present(view, place, content) {
  const controls = view.controls && h("form", { role: "search" }, view.controls(place));
  const top =
    controls && h("div", { class: "top", "data-key": "top" }, h("h1", null, view.title), controls);
  patch(main, top, content);
}

function explain(error, view, place) {
  if (error.status >= 400 && error.status < 500) {
    patch(trouble);
    present(view, place, empty("Kaon cannot show this", error.message));
    return;
  }
  if (error.status === undefined) console.error(error);
  const age = shown.at ? ` This page is as it was at ${shown.at.toLocaleTimeString()}.` : "";
  patch(trouble, `${error.message}${age} Trying again…`);
}

function presentHeader(place) {
  const tabs = [...VIEWS].map(([name, view]) =>
    h("a", { href: `#/${name}`, "aria-current": name === place?.name && "page" }, view.title),
  );
  const icon = h("img", { src: "/ui/assets/icon.svg", alt: "", width: 24, height: 24 });
  patch(
    header,
    h("span", { class: "brand" }, icon, "Kaon"),
    session && [
      h("nav", { "aria-label": "Views" }, tabs),
      h(
        "div",
        { class: "who" },
        h("span", { class: "live good" }, "Live"),
        h("span", { class: "quiet" }, session.label),
        session.method !== "none" && h("button", { id: "sign-out" }, "Sign out"),
      ),
    ],
  );
}

function endSession() {
  whySignedOut = "Your session has ended. Sign in to carry on where you were.";
  keepSession(null);
  schedule(0);
}

async function askForLogin() {
  isSigningIn = true;
  shown = {};
  main.replaceChildren();
  patch(trouble);
  presentHeader();
  document.title = "Sign in · Kaon";
  try {
    await signIn(main, whySignedOut);
    whySignedOut = undefined;
    schedule(0);
  } catch (error) {
    explain(error);
    schedule(USUAL_SECONDS * 1000);
  } finally {
    isSigningIn = false;
  }
}

main.addEventListener("input", ({ target }) => {
  if (!target.closest("[role=search]")) return;
  history.replaceState(null, "", amended({ [target.name]: target.value || undefined }));
  schedule(TYPING_MS);
});
main.addEventListener("submit", (event) => event.preventDefault());
header.addEventListener("click", ({ target }) => {
  if (target.id !== "sign-out") return;
  signOut();
  schedule(0);
});
addEventListener("keydown", (event) => {
  const search = main.querySelector("[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, select")) return;
  event.preventDefault();
  search.focus();
});
addEventListener("hashchange", () => schedule(0));
document.addEventListener("visibilitychange", () => schedule(0));
schedule(0);
