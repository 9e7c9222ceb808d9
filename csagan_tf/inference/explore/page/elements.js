// DOM helpers. Label names and file names come from users, so they are inserted only as text.
const ARROW_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function createTile(onclick) {
  return createElement("button", { onclick }, createElement("img", { alt: "", draggable: false }));
}

// An element with no text is hidden. Unchanged text is not rewritten, or it would be read aloud.
export function setText(id, text = "") {
  const element = getElement(id);
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
}

// Unlike `disabled`, `aria-disabled` lets a button keep the keyboard focus.
export function setEnabled(id, isEnabled) {
  getElement(id).ariaDisabled = !isEnabled;
}

export function bindClick(id, onClick) {
  getElement(id).onclick = () => getElement(id).ariaDisabled === "true" || onClick();
}

export function bindArrowKeys(id, onStep) {
  getElement(id).onkeydown = (event) => {
    if (!ARROW_STEPS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    onStep(...ARROW_STEPS[event.key]);
  };
}

export const formatName = (name) => name.replaceAll("_", " ");

export const formatCondition = (entries) =>
  [...entries].map(([name, value]) => (value ? "" : "not ") + formatName(name)).join(", ");
