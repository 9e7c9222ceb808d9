// The grid of samples, and its paging controls.
import { AsyncView } from "./async_view.js";
import {
  bindArrowKeys,
  bindClick,
  createTile,
  formatCondition,
  getElement,
  setEnabled,
  setText,
} from "./elements.js";
import { selectSample } from "./selection.js";
import { model, navigateTo, readState } from "./state.js";

const grid = getElement("grid");
const view = new AsyncView(grid, showResponse);
let shown = null; // The request of the visible tiles.

export function renderGallery(state) {
  const { seed, truncation, condition } = state;
  setEnabled("previous", seed > 0);
  markSelectedTile(state);
  view.requestUpdate("grid", { seed, truncation, condition: Object.fromEntries(condition) });
}

function showResponse({ images, warning }, request) {
  shown = request;
  for (const [index, src] of images.entries()) {
    const onClick = () => selectSample(shown.seed + index, shown.truncation);
    const tile = grid.children[index] ?? grid.appendChild(createTile(onClick));
    tile.ariaLabel = `Seed ${shown.seed + index}`;
    tile.firstChild.src = src;
  }
  setText("gallery-title", formatCondition(Object.entries(shown.condition)) || "All pictures");
  setText("grid-warning", warning);
  markSelectedTile(readState());
}

function markSelectedTile({ pick, pick_truncation }) {
  for (const [index, tile] of [...grid.children].entries()) {
    tile.ariaCurrent = shown.seed + index === pick && shown.truncation === pick_truncation;
    tile.tabIndex = index && tile !== document.activeElement ? -1 : 0;
  }
}

bindClick("next", () => navigateTo({ seed: readState().seed + model.grid_size }));
bindClick("previous", () => navigateTo({ seed: Math.max(readState().seed - model.grid_size, 0) }));
bindArrowKeys("grid", (dx, dy) => {
  const tiles = [...grid.children];
  const columnCount = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  tiles[tiles.indexOf(document.activeElement) + dx + dy * columnCount]?.focus();
});
