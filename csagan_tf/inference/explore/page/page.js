// The entry point. Each action changes the state in the URL, and `renderPage` then updates the page.
import { getModelInfo } from "./backend.js";
import { getElement, setText } from "./elements.js";
import { reportError } from "./errors.js";
import { renderFavorites } from "./favorites.js";
import { renderGallery } from "./gallery.js";
import { buildPanel, renderPanel } from "./label_panel.js";
import { closeSelection, renderSelection, selectImage } from "./selection.js";
import { model, navigateTo, readState, setModel, validateNumber } from "./state.js";
import { bindUploads } from "./uploads.js";

const POLL_INTERVAL_MS = 2000;
const MAX_PIXELATED_SIZE = 48;
const NUMBER_INPUTS = ["seed", "truncation", "strength", "position"];

const isEqual = (a, b) => JSON.stringify(a) === JSON.stringify(b);

function renderPage() {
  if (!model) return;
  const state = readState();
  setText("error");
  setText(
    "ignored",
    state.ignored.length ? `Ignored in the address: ${state.ignored.join(" ")}` : "",
  );
  showSeedError("");
  for (const name of NUMBER_INPUTS) {
    const input = getElement(name);
    if (Number(input.value || NaN) !== state[name]) input.value = state[name];
    input.nextElementSibling?.replaceChildren(state[name].toFixed(2));
  }
  renderSelection(state);
  renderGallery(state);
  renderPanel(state);
  renderFavorites(state);
}

function showSeedError(rule) {
  getElement("seed").ariaInvalid = Boolean(rule);
  setText("seed-error", rule && `First seed ${rule}.`);
}

function applyModelInfo(modelInfo) {
  const hasNewLabels = !isEqual(modelInfo.groups, model?.groups);
  setModel(modelInfo);
  if (hasNewLabels) buildPanel();
  const { name, width, height, labels, step, is_training } = model;
  document.title = `${name} · csagan`;
  setText("name", name);
  const progress = `step ${step.toLocaleString("en")}${is_training ? ", follows training" : ""}`;
  setText("summary", [`${width}×${height}`, labels, progress].join(" · "));
  document.body.style.setProperty("--aspect", width / height);
  document.body.classList.toggle("pixelated", Math.max(width, height) <= MAX_PIXELATED_SIZE);
  document.body.classList.toggle("transparent", model.has_alpha);
  getElement("open-photo").hidden = !model.can_edit;
  getElement("offline").hidden = true;
  renderPage();
}

// Polling detects a newer checkpoint, and a server that has stopped, frozen or restarted.
async function pollModelInfo() {
  try {
    if (!document.hidden || !model) {
      const modelInfo = await getModelInfo();
      if (!getElement("offline").hidden || !isEqual(modelInfo, model)) applyModelInfo(modelInfo);
    }
  } catch (error) {
    reportError(error);
  }
  setTimeout(pollModelInfo, POLL_INTERVAL_MS);
}

for (const name of NUMBER_INPUTS) {
  getElement(name).oninput = ({ target: { value, validity } }) => {
    const rule = validateNumber(name, value);
    if (!rule) navigateTo({ [name]: Number(value) }, name);
    else showSeedError(value || validity.badInput ? rule : ""); // Only the seed is typed.
  };
}
addEventListener("keydown", (event) => {
  if (!model || event.target.matches("#search")) return;
  if (event.key === "Escape") closeSelection();
  if (event.key === "/") {
    event.preventDefault();
    getElement("search").focus();
  }
});
bindUploads((photo) => selectImage({ photo }));
addEventListener("statechange", renderPage);
pollModelInfo();
