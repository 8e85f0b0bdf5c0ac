// What is around every view: the tabs, who is signed in, and whether the server answers.

import { session } from "./api.js";
import { h, patch } from "./dom.js";
import { here } from "./place.js";

const CONTACTS = {
  live: ["good", "Live"],
  waiting: ["warn", "Waiting"],
  away: ["bad", "Not live"],
};

const [header, trouble] = ["header", "#trouble"].map((s) => document.querySelector(s));

/** `views` are pairs of a name and a view. */
export function presentHeader(views) {
  const tabs = views.map(([name, view]) =>
    h("a", { href: `#/${name}`, "aria-current": name === here().name && "page" }, view.title),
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
        h("span", { id: "contact", "data-own": true }),
        h("span", { class: "quiet" }, session.label),
        session.method !== "none" && h("button", { id: "sign-out" }, "Sign out"),
      ),
    ],
  );
}

/** A `message` gets a banner. `since` is when the data on the page arrived. */
export function presentContact(contact, message, since) {
  const [tone, word] = CONTACTS[contact];
  const light = header.querySelector("#contact");
  if (light) Object.assign(light, { className: tone, textContent: word });
  // A slow answer is no sign that the last trouble is over.
  if (contact === "waiting" && !message) return;
  const age = since ? ` This page is as it was at ${since.toLocaleTimeString()}.` : "";
  patch(trouble, message && `${message}${age}${contact === "away" ? " Trying again…" : ""}`);
}
