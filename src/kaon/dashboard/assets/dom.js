// Builds elements, and updates a page in place so that focus, selection and scrolling stay.

/** Children may be nested in arrays. A string is always text; null and false are left out. */
export function h(tag, attributes, ...children) {
  const element = ["svg", "rect"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (isGiven(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isGiven));
  return element;
}

/**
 * Makes `parent` hold `children`, keeping each node that is there already. Siblings are told apart
 * by `data-key`, else by their order. An element with `data-own` is left to whoever draws in it.
 */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, h("div", null, children));
  // Moving a node takes the focus from it.
  if (focused !== document.activeElement && focused?.isConnected) {
    focused.focus({ preventScroll: true });
  }
}

function isGiven(value) {
  return value !== null && value !== undefined && value !== false;
}

function keyOf(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}

function patchChildren(parent, model) {
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const pairs = [...model.childNodes].map((node) => [spare.get(keyOf(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const [kept, wanted] of pairs) {
    if (kept && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? wanted, next);
    if (kept) patchNode(kept, wanted);
  }
}

function patchNode(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return;
  }
  if (node.hasAttribute("data-own")) return;
  const value = model.value;
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, model);
  if (node.matches("input, select") && node.value !== value) node.value = value;
}
