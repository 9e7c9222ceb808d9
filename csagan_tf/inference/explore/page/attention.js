// The attention map over the selected sample: its query pixel, its legend and its layer.
import { bindArrowKeys, bindClick, createElement, getElement, setText } from "./elements.js";
import { model, navigateTo, readState } from "./state.js";

const image = getElement("image");
const layerSelect = getElement("layer");
let layerMaps = [];

// `maps` is undefined if the image has no attention to show, and empty until a pixel is selected.
export function showAttention(maps, point) {
  layerMaps = maps ?? [];
  const isVisible = layerMaps.length > 0;
  image.classList.toggle("has-attention", Boolean(maps));
  setText(
    "hint",
    maps && !isVisible ? "Click a pixel, or use the arrows, to see its attention." : "",
  );
  for (const id of ["map", "marker", "legend"]) getElement(id).hidden = !isVisible;
  if (!isVisible) return;
  const layerIndex = Math.min(Math.max(layerSelect.selectedIndex, 0), maps.length - 1);
  layerSelect.replaceChildren(...maps.map(({ title }) => createElement("option", {}, title)));
  layerSelect.selectedIndex = layerIndex;
  getElement("marker").style.left = `${(100 * (point[0] + 0.5)) / model.width}%`;
  getElement("marker").style.top = `${(100 * (point[1] + 0.5)) / model.height}%`;
  setText("legend-title", `Attention of pixel ${point}`);
  showLayer();
}

function showLayer() {
  const { image: src, max_weight } = layerMaps[layerSelect.selectedIndex];
  getElement("map").src = src;
  setText("max-weight", `${(100 * max_weight).toPrecision(2)}%`);
}

function selectPixel(x, y) {
  if (!image.matches(".has-attention")) return;
  const clampIndex = (value, size) => Math.min(Math.max(Math.floor(value), 0), size - 1);
  navigateTo({ point: [clampIndex(x, model.width), clampIndex(y, model.height)] }, "point");
}

layerSelect.onchange = showLayer;
image.onclick = ({ offsetX, offsetY }) =>
  selectPixel(
    (offsetX * model.width) / image.clientWidth,
    (offsetY * model.height) / image.clientHeight,
  );
bindArrowKeys("image", (dx, dy) => {
  const [x, y] = readState().point ?? [model.width / 2, model.height / 2];
  const stride = Math.ceil(Math.max(model.width, model.height) / 32);
  selectPixel(x + dx * stride, y + dy * stride);
});
bindClick("hide-map", () => {
  navigateTo({ point: null });
  image.focus();
});
