// Everything on the page is built here, where a string can only become a text node.

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null && child !== "");

// el makes an element. An attribute that is a function listens for the event of that name.
export const el = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) => build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const byId = (id) => document.getElementById(id);

// named keeps a right-to-left name from reordering the words around it.
export const named = (name) => el("bdi", {}, name);
export const remark = ({ text, tone }) => el("span", { class: "remark", "data-tone": tone }, text);

// fill leaves alone what has not changed, so that a selection lasts. Otherwise it gives the focus to
// the new element with the same data-key.
export function fill(parent, ...children) {
  const nodes = el("div", {}, children).childNodes;
  if (nodes.length === parent.childNodes.length && [...nodes].every((node, i) => node.isEqualNode(parent.childNodes[i]))) return;
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...nodes);
  if (key) [...parent.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key)?.focus({ preventScroll: true });
}
