// What the views are made of. A tone is "good", "warn", "bad" or "idle".

import { copyButton } from "./copying.js";
import { h } from "./dom.js";
import { PastTheEnd, address, amended, here, pageNumber } from "./place.js";
import { counted, folded, number } from "./words.js";

const PAGE = 50;
// As for `kaon doctor`.
const NEARLY_FULL = 0.9;

export const FIRST_NETWORK = [
  "openstack network create blue",
  "openstack subnet create blue --network blue --subnet-range 10.0.0.0/24",
].join(" &&\n");

export function link(href, ...content) {
  return h("a", { href }, content);
}

export function quiet(...content) {
  return h("span", { class: "quiet" }, content);
}

export function badge(tone, text) {
  return h("span", { class: `badge ${tone}` }, text);
}

/** One sentence on how things stand. Screen readers say it when it changes. */
export function summary(tone, ...content) {
  return h("p", { class: `summary ${tone}`, role: "status", "data-key": "summary" }, content);
}

export function empty(title, advice, commandLine) {
  return h(
    "div",
    { class: "card empty", "data-key": "empty" },
    h("h2", null, title),
    h("p", null, advice),
    commandLine && command(commandLine),
  );
}

export function noMatch(things) {
  const { name, id, query } = here();
  const { search } = query;
  const wider = search && [" or ", link(address("search", { search }), "search everything")];
  return empty(`No ${things} match`, [
    link(id ? `#/${name}/${id}` : `#/${name}`, "Show all"),
    wider,
  ]);
}

export function command(line) {
  return h("div", { class: "command" }, h("pre", null, h("code", null, line)), copyButton());
}

export function section(title, ...content) {
  return h("section", { "data-key": title }, h("h2", null, title), content);
}

/** `columns` maps each heading to a function that gives an item's cell. */
export function table(items, keyOf, columns) {
  const shown = Object.entries(columns).filter(([, cell]) => cell);
  const row = (item) =>
    h(
      "tr",
      { "data-key": keyOf(item) },
      shown.map(([label, cell]) => h("td", { "data-label": label }, h("div", null, cell(item)))),
    );
  const headings = shown.map(([label]) => h("th", { scope: "col", "data-label": label }, label));
  return h(
    "table",
    { class: "card" },
    h("thead", null, h("tr", null, headings)),
    h("tbody", null, items.map(row)),
  );
}

/** Terms whose value is empty are left out. */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value && value.length !== 0);
  const pair = ([term, value]) =>
    h("div", { "data-key": term }, h("dt", null, term), h("dd", null, value));
  return h("dl", { class: "card" }, given.map(pair));
}

export function lines(items) {
  return items.map((item) => h("div", null, item));
}

/** A bar of `[amount, class]` pieces. The words beside it say the same. */
export function meter(pieces, total) {
  let x = 0;
  const drawn = pieces
    .filter(([amount]) => amount > 0)
    .map(([amount, tone]) => {
      const width = Math.max(Math.min(100 * (amount / total), 100), 0.6); // a little still shows
      x += width;
      return h("rect", { class: tone, x: `${x - width}%`, width: `${width}%`, height: "100%" });
    });
  return h("svg", { class: "meter", "aria-hidden": "true" }, drawn);
}

export function fullness(used, total) {
  return used >= total ? "bad" : used >= NEARLY_FULL * total ? "warn" : "accent";
}

export function fullnessInWords(tight, total, noun) {
  const all = counted(total, noun);
  if (!tight) return `${all}, none nearly full.`;
  return `${number(tight)} of ${all} ${tight === 1 ? "is" : "are"} full or nearly so.`;
}

export function searchBox(label) {
  const value = here().query.search ?? "";
  const named = { type: "search", name: "search", "aria-label": label, placeholder: label };
  return h("input", { ...named, value, maxlength: 255, autocomplete: "off", spellcheck: "false" });
}

/** Those of `items` whose texts hold the search. */
export function searched(items, textsOf) {
  const wanted = folded((here().query.search ?? "").trim());
  return items.filter((item) => textsOf(item).some((text) => folded(text).includes(wanted)));
}

/** `options` maps each value to its label. */
export function choice(name, label, options) {
  const chosen = here().query[name] ?? "";
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("select", { name, "aria-label": label }, Object.entries(options).map(option));
}

export function pager(pages) {
  const page = pageNumber();
  if (page > Math.max(pages, 1)) throw new PastTheEnd(Math.max(pages, 1));
  if (pages <= 1) return null;
  // At an end the link stays, so that it keeps the focus.
  const step = (to, text) => {
    const target = Math.max(Math.min(to, pages), 1);
    const attributes = { href: amended({ page: target }), class: "button" };
    return h("a", { ...attributes, "aria-disabled": String(target === page) }, text);
  };
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    step(page - 1, "Previous"),
    quiet(`Page ${number(page)} of ${number(pages)}`),
    step(page + 1, "Next"),
  );
}

/** One page of a list that the browser holds whole. */
export function paged(items, render) {
  return [render(onPage(items)), pager(Math.ceil(items.length / PAGE))];
}

export function onPage(items) {
  const first = (pageNumber() - 1) * PAGE;
  return items.slice(first, first + PAGE);
}
