// Building the page. Strings only ever become text nodes, so nothing that a kernel prints can be markup.

export const $ = (id) => document.getElementById(id);

/** `h("td.number", {title}, ...children)`. Attributes and children that are null, undefined or false are left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (present(value)) setAttribute(element, name, value);
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

/** Gives `parent` these children by changing only what differs, so focus, selection and clicks survive updates. */
export function show(parent, ...children) {
  patch(parent, h("div", null, children));
}

function patch(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, index) => {
    const current = counterpart(old, index, node);
    if (!current) old.insertBefore(node, old.childNodes[index] ?? null);
    else if (current.nodeName !== node.nodeName) current.replaceWith(node);
    else if (current.isEqualNode(node)) return;
    else if (node.nodeType === Node.TEXT_NODE) current.data = node.data;
    else {
      for (const name of current.getAttributeNames()) if (!node.hasAttribute(name)) current.removeAttribute(name);
      for (const { name, value } of node.attributes) {
        if (current.getAttribute(name) !== value) setAttribute(current, name, value);
      }
      patch(current, node);
    }
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

/** A node with a `data-key` stays the same element, though others come before it. */
function counterpart(old, index, node) {
  const key = node.dataset?.key;
  if (key === undefined) return old.childNodes[index];
  const same = [...old.childNodes].slice(index).find((it) => it.dataset?.key === key);
  while (same && old.childNodes[index] !== same) old.childNodes[index].remove();
  return same;
}

function setAttribute(element, name, value) {
  if (name === "style")
    element.style.cssText = value; // the security policy forbids the attribute
  else element.setAttribute(name, value);
}

const present = (value) => value !== null && value !== undefined && value !== false;

/** Moves focus within `container` by arrow keys. `columns` says how far up and down go. */
export function roam(container, selector, columns = () => 1) {
  container.addEventListener("keydown", (event) => {
    const items = [...container.querySelectorAll(selector)];
    const at = items.indexOf(document.activeElement);
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns(), ArrowDown: columns() };
    const to = { Home: 0, End: items.length - 1 }[event.key] ?? at + steps[event.key];
    if (at < 0 || event.altKey || Number.isNaN(to)) return;
    event.preventDefault();
    items[to]?.focus();
  });
}
