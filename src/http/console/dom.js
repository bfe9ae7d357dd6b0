// Builds elements from values, so that users' text is only ever text, and updates a page in place.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */

const HANDLERS = ["onclick", "onchange", "onsubmit", "onkeydown"];

/** @param {Element} element @param {Record<string, any>} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** @param {string} tag @param {Record<string, any>} attributes @param {...Child} children @returns {Element} */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Record<string, any>} attributes @param {...Child} children @returns {Element} */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Makes `shown` look like `wanted`, keeping the nodes that it can. So a refresh leaves focus, scrolling,
 * a selection and half-typed text alone. Nodes with different `data-key`s are never mistaken for each
 * other, so a focused button cannot come to mean another row.
 * @param {Node} shown @param {Node} wanted
 */
export function update(shown, wanted) {
  if (shown.nodeName !== wanted.nodeName || shown.dataset?.key !== wanted.dataset?.key) {
    shown.replaceWith(wanted);
  } else if (!(shown instanceof Element)) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
  } else {
    updateAttributes(shown, wanted);
    const children = [...wanted.childNodes];
    const keyed = new Map(
      [...shown.children].filter((child) => child.dataset.key).map((child) => [child.dataset.key, child]),
    );
    const keys = new Set(children.map((child) => child.dataset?.key));
    keyed.forEach((child, key) => keys.has(key) || child.remove());
    children.forEach((child, position) => {
      const present = shown.childNodes[position];
      if (!present || (child.dataset?.key && !keyed.has(child.dataset.key))) shown.insertBefore(child, present ?? null);
      else update(present, child);
    });
    while (shown.childNodes.length > children.length) shown.lastChild.remove();
  }
}

/** @param {Element} shown @param {Element} wanted */
function updateAttributes(shown, wanted) {
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) === value) continue;
    shown.setAttribute(name, value);
    if (name === "value" && shown instanceof HTMLInputElement) shown.value = value;
  }
  for (const name of HANDLERS) shown[name] = wanted[name];
}
