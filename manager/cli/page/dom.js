// Builds elements, and brings the page in line with them. Text only ever becomes text nodes, never markup.

const isShown = child => child !== undefined && child !== null && child !== false && child !== '';

// The second argument is a class name, or attributes. A `data-key` tells an element from its siblings.
export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  const all = typeof attributes === 'string' ? {class: attributes} : attributes;
  for (const [name, value] of Object.entries(all).filter(([, each]) => isShown(each))) {
    if (name === 'style') {
      node.style.cssText = value;  // The content security policy forbids the attribute.
    } else {
      node.setAttribute(name, value);
    }
  }
  node.append(...children.filter(isShown));
  return node;
}

export const paragraph = (className, text) => text ? element('p', className, text) : null;
export const stateOf = (state, extra = '') => element('span', `state ${state}`, state + extra);
export const title = (name, state) => element('div', 'title', element('strong', '', name), state && stateOf(state));

// A button that changes these fields of the address. One that is disabled keeps the keyboard's focus.
export const choice = (label, changes, attributes = {}) =>
  element('button', {'data-key': label, 'data-changes': JSON.stringify(changes), ...attributes}, label);

// Its cells carry their headings, which a narrow window shows in place of the columns.
export function table(headings, rows) {
  return element('table', '', element('thead', '', element('tr', '', ...headings.map(each => element('th', '', each)))),
    element('tbody', '', ...rows.map(cells => element('tr', '',
      ...cells.map((cell, index) => element('td', {'data-label': headings[index]}, cell))))));
}

function update(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = node.data;
    return;
  }
  old.getAttributeNames().filter(name => !node.hasAttribute(name)).forEach(name => old.removeAttribute(name));
  for (const {name, value} of node.attributes) {
    if (name === 'style') {
      old.style.cssText = value;
    } else if (old.getAttribute(name) !== value) {
      old.setAttribute(name, value);
    }
  }
  merge(old, [...node.childNodes]);
}

function merge(parent, nodes) {
  const identity = node => `${node.nodeName} ${node.dataset?.key ?? ''}`;
  const spare = new Map();
  for (const old of parent.childNodes) {
    spare.set(identity(old), [...spare.get(identity(old)) ?? [], old]);
  }
  const wanted = nodes.map(node => {
    const old = spare.get(identity(node))?.shift();
    if (old && !old.isEqualNode(node)) {
      update(old, node);
    }
    return old ?? node;
  });
  [...spare.values()].flat().forEach(old => old.remove());
  // An element loses the focus when it moves, so the others move around the one that has it.
  const focused = wanted.find(node => node.contains(document.activeElement));
  let next = null;
  for (const node of wanted.reverse()) {
    if (node !== focused && (node.parentNode !== parent || node.nextSibling !== next)) {
      parent.insertBefore(node, next);
    }
    next = node;
  }
}

// Changes elements in place, so that the focus, a selection and scroll positions survive a refresh.
export const show = (container, nodes) => merge(container, nodes.filter(isShown));
