// The URL holds the page's state, so history, reload and bookmarks work.
import { formatName } from "./elements.js";

const SEED = { max: Number.MAX_SAFE_INTEGER - 1000, isInteger: true };
const NUMBERS = {
  seed: { ...SEED, initial: 0 }, // Of the grid's first image.
  truncation: { max: 2, initial: 1 },
  pick: { ...SEED, initial: null }, // The seed of the selected sample.
  pick_truncation: { max: 2, initial: null }, // Default: `truncation`.
  to: { ...SEED, initial: null }, // The seed at the end of an interpolation.
  position: { max: 1, initial: 0 }, // Along that interpolation.
  strength: { max: 3, initial: 1 },
};
// A condition is a Map from a label's name to 0 or 1. These parameters list its 0s and its 1s.
const CONDITIONS = {
  condition: ["without", "with"], // Of the grid.
  change: ["remove", "add"], // Applied to the selection.
  known: ["lacks", "has"], // Corrects the estimated labels of a photo.
};
let lastGesture = null;
let groupNames = new Map(); // Maps a label's name to all the names of its category.
export let model = null; // The backend's description of the model.

export function setModel(modelInfo) {
  model = modelInfo;
  const groups = model.groups.map(({ values }) => values.map(([name]) => name));
  groupNames = new Map(groups.flatMap((names) => names.map((name) => [name, names])));
}

export const getGroupNames = (name) => groupNames.get(name);

export const hasSelection = (state) => state.pick !== null || state.photo !== null;

// Return an empty string if `text` is a valid value of the number `name`, and else its rule.
export function validateNumber(name, text) {
  const [{ max, isInteger }, value] = [NUMBERS[name], Number(text || NaN)];
  if (value >= 0 && value <= max && (!isInteger || Number.isInteger(value))) return "";
  return `must be a ${isInteger ? "whole " : ""}number from 0 to ${max.toLocaleString("en")}`;
}

function parseCondition(query, keys, ignored) {
  const condition = new Map();
  for (const [value, key] of keys.entries()) {
    for (const name of new Set(query.getAll(key))) {
      const conflicts = (other) => (other === name ? condition.has(name) : condition.get(other));
      const conflict = getGroupNames(name)?.find(conflicts);
      if (!getGroupNames(name)) ignored.push(`This model has no label “${formatName(name)}”.`);
      else if (conflict === undefined) condition.set(name, value);
      else {
        const earlier = (conflict === name ? "not " : "") + formatName(conflict);
        ignored.push(`“${formatName(name)}” contradicts “${earlier}”.`);
      }
    }
  }
  return condition;
}

// The result is always valid for `model`. Its `ignored` explains each parameter that was dropped.
export function readState(search = location.search) {
  const query = new URLSearchParams(search);
  const state = { photo: model.can_edit ? query.get("photo") : null, point: null, ignored: [] };
  for (const [name, { initial }] of Object.entries(NUMBERS)) {
    const rule = query.has(name) && validateNumber(name, query.get(name));
    if (rule) state.ignored.push(`${name}=${query.get(name)} ${rule}.`);
    state[name] = query.has(name) && !rule ? Number(query.get(name)) : initial;
  }
  state.pick_truncation ??= state.truncation;
  for (const [name, keys] of Object.entries(CONDITIONS)) {
    state[name] = parseCondition(query, keys, state.ignored);
  }
  const [x, y] = /^(\d+),(\d+)$/.exec(query.get("point"))?.slice(1).map(Number) ?? [];
  if (model.has_attention && x < model.width && y < model.height) state.point = [x, y];
  return state;
}

export function formatQuery(state) {
  const query = new URLSearchParams();
  for (const [name, keys] of Object.entries(CONDITIONS)) {
    for (const [label, value] of state[name]) query.append(keys[value], label);
  }
  const isImplied = state.pick === null || state.pick_truncation === state.truncation;
  const values = isImplied ? { ...state, pick_truncation: null } : state;
  for (const name of [...Object.keys(NUMBERS), "photo", "point"]) {
    if (values[name] !== (NUMBERS[name]?.initial ?? null)) query.set(name, values[name]);
  }
  return query.toString();
}

// Consecutive changes with the same `gesture`, such as a slider drag, make one history entry.
export function navigateTo(changes, gesture = null) {
  const url = new URL(location);
  url.search = formatQuery({ ...readState(), ...changes });
  if (url.href !== location.href) {
    history[gesture && gesture === lastGesture ? "replaceState" : "pushState"](null, "", url);
    lastGesture = gesture;
  }
  dispatchEvent(new Event("statechange"));
}

addEventListener("popstate", () => {
  lastGesture = null;
  dispatchEvent(new Event("statechange"));
});
