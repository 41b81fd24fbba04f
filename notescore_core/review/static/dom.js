// Everything goes on the page as text, never as HTML.

export const byId = (id) => document.getElementById(id);
export const amount = (value) => value.toLocaleString("en");

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function say(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}
