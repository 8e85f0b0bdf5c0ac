// Remembers how far down the user was at each entry of the history, and on which link.
//
// The browser would restore that at once, when the view is still empty.

history.scrollRestoration = "manual";

let entry = currentEntry();
// Whether the page has yet to be scrolled to this entry's place.
let isDue = true;

function currentEntry() {
  if (!history.state) history.replaceState(`kaon.place.${Math.random()}`, "");
  return history.state;
}

/** Before the page is emptied. */
export function mark() {
  if (isDue) return;
  const href = document.activeElement.closest("main a")?.getAttribute("href");
  sessionStorage.setItem(entry, JSON.stringify({ top: scrollY, href }));
  isDue = true;
}

/** When the history has moved to another entry, and the page still shows the last. */
export function step() {
  mark();
  entry = currentEntry();
}

/** When the page shows the entry's view. A new entry starts at the top. */
export function resume() {
  if (!isDue) return;
  isDue = false;
  const { top, href } = JSON.parse(sessionStorage.getItem(entry)) ?? { top: 0 };
  if (href) document.querySelector(`main a[href="${CSS.escape(href)}"]`)?.focus();
  scrollTo(0, top);
}
