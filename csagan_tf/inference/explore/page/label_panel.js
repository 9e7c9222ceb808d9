// The panel of labels: No and Yes for an attribute, and a button for each value of a category.
import {
  bindClick,
  createElement,
  formatName,
  getElement,
  setEnabled,
  setText,
} from "./elements.js";
import { getGroupNames, hasSelection, model, navigateTo, readState } from "./state.js";

const MAX_VISIBLE_LABELS = 300;
const MIN_SEARCHABLE_LABELS = 13;
const CAPTIONS = {
  condition: ["Labels", "Choose what to see. Then pick a picture to change it."],
  change: ["Change this picture", "Grey marks what it has. All that you don't change stays."],
  known: ["What the photo has", "Grey marks the model's guess. Press a label to correct it."],
};
let groups = [];
let currentLabels; // Those of the selected image, once they are known.

// Return the name of the state's condition that the panel edits.
function getConditionKey(state) {
  if (state.photo && getElement("correct").ariaPressed === "true") return "known";
  return hasSelection(state) ? "change" : "condition";
}

function createGroup({ title, values }) {
  const isAttribute = values.length === 1;
  const options = isAttribute
    ? [
        [title, "No", 0],
        [title, "Yes"],
      ]
    : values;
  const choices = options.map(([name, text, value = 1]) => ({
    name,
    value,
    searchText: formatName(isAttribute ? title : `${title} ${text}`).toLowerCase(),
    button: createElement("button", { onclick: () => toggleLabel(name, value) }, formatName(text)),
  }));
  const element = createElement(
    "div",
    {
      className: isAttribute ? "attribute" : "category",
      role: "group",
      ariaLabel: formatName(title),
    },
    createElement("span", {}, formatName(title)),
    createElement("div", {}, ...choices.map(({ button }) => button)),
  );
  return { element, choices };
}

export function buildPanel() {
  groups = model.groups.map(createGroup);
  getElement("labels").replaceChildren(...groups.map(({ element }) => element));
  getElement("panel").hidden = !groups.length;
  getElement("search").hidden =
    model.groups.flatMap(({ values }) => values).length < MIN_SEARCHABLE_LABELS;
  filterLabels();
}

export function setCurrentLabels(names) {
  currentLabels = names && new Set(names);
  renderPanel(readState());
}

export function renderPanel(state) {
  getElement("correct").hidden = !state.photo;
  if (!state.photo) getElement("correct").ariaPressed = false;
  const key = getConditionKey(state);
  setText("panel-title", CAPTIONS[key][0]);
  setText("panel-hint", CAPTIONS[key][1]);
  setEnabled("reset", state[key].size > 0);
  for (const { choices } of groups) {
    const isGroupSet = choices.some(({ name }) => state[key].has(name));
    for (const { button, name, value } of choices) {
      const isSet = state[key].get(name) === value;
      button.classList.toggle("set", isSet);
      button.ariaPressed = isSet || (!isGroupSet && currentLabels?.has(name) === Boolean(value));
    }
  }
}

function toggleLabel(name, value) {
  const state = readState();
  const condition = state[getConditionKey(state)];
  // A photo's labels are only estimates, so selecting one of them still counts as a change.
  const isUnchanged = !state.photo && currentLabels?.has(name) === Boolean(value);
  const isCleared = isUnchanged || condition.get(name) === value;
  for (const other of getGroupNames(name)) condition.delete(other);
  if (!isCleared) condition.set(name, value);
  navigateTo(state);
}

function filterLabels() {
  const query = formatName(getElement("search").value).toLowerCase().trim();
  let matchCount = 0;
  for (const { element, choices } of groups) {
    for (const { button, searchText, value } of choices) {
      // A No isn't counted, so it is visible exactly when its Yes is.
      button.hidden = !searchText.includes(query) || matchCount >= MAX_VISIBLE_LABELS;
      matchCount += searchText.includes(query) ? value : 0;
    }
    element.hidden = choices.every(({ button }) => button.hidden);
  }
  const hiddenCount = matchCount - MAX_VISIBLE_LABELS;
  const status = hiddenCount > 0 ? `Search to see the other ${hiddenCount}.` : "";
  setText("search-status", matchCount ? status : "No label matches.");
}

getElement("search").oninput = filterLabels;
bindClick("reset", () => navigateTo({ [getConditionKey(readState())]: new Map() }));
bindClick("correct", () => {
  getElement("correct").ariaPressed = getElement("correct").ariaPressed !== "true";
  renderPanel(readState());
});
