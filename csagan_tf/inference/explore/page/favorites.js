// The list of favourite samples. Each is stored as a URL query, in `localStorage` by model name.
import { AsyncView } from "./async_view.js";
import { bindClick, createTile, formatCondition, getElement, setText } from "./elements.js";
import { createSampleRequest, formatTitle, selectImage } from "./selection.js";
import { formatQuery, model, readState } from "./state.js";

const views = new Map(); // By query.

const getStorageKey = () => `csagan favorites ${model.name}`;

const getQuery = (state) =>
  formatQuery({ ...state, seed: 0, truncation: state.pick_truncation, point: null });

function readFavorites() {
  try {
    return JSON.parse(localStorage.getItem(getStorageKey())) ?? [];
  } catch {
    return []; // The browser's settings may block storage.
  }
}

function createView(query) {
  const tile = createTile(() => selectImage({ ...readState(query), seed: readState().seed }));
  getElement("favorite-list").append(tile);
  return new AsyncView(tile, ({ image }, request) => {
    const labels = formatCondition(Object.entries({ ...request.condition, ...request.change }));
    tile.title = tile.ariaLabel = `Favourite: ${formatTitle(request)} ${labels}`.trim();
    tile.firstChild.src = image;
  });
}

export function renderFavorites(state) {
  const queries = readFavorites().filter((query) => !readState(query).ignored.length);
  for (const [query, view] of views) {
    if (!queries.includes(query) && views.delete(query)) view.element.remove();
  }
  for (const query of queries) {
    if (!views.has(query)) views.set(query, createView(query));
    views.get(query).element.ariaCurrent = query === getQuery(state);
    views.get(query).requestUpdate("sample", createSampleRequest(readState(query)));
  }
  getElement("favorites").hidden = !queries.length;
  getElement("favorite").ariaPressed = queries.includes(getQuery(state));
}

bindClick("favorite", () => {
  const [queries, query] = [new Set(readFavorites()), getQuery(readState())];
  if (!queries.delete(query)) queries.add(query);
  try {
    localStorage.setItem(getStorageKey(), JSON.stringify([...queries]));
  } catch (error) {
    setText("error", `Can't store favourites: ${error.message}`);
  }
  renderFavorites(readState());
});
addEventListener("storage", () => model && renderFavorites(readState()));
