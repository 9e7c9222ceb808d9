// The selected sample or photo. Its captions, command and file name are all rendered from the
// response, so they always describe the visible image.
import { AsyncView } from "./async_view.js";
import { showAttention } from "./attention.js";
import { renderView } from "./backend.js";
import {
  bindClick,
  createElement,
  formatCondition,
  formatName,
  getElement,
  setEnabled,
  setText,
} from "./elements.js";
import { reportError } from "./errors.js";
import { setCurrentLabels } from "./label_panel.js";
import { hasSelection, model, navigateTo, readState } from "./state.js";
import { readUpload } from "./uploads.js";

const view = new AsyncView(getElement("selection"), showResponse, (isCurrent) => {
  for (const id of ["save", "copy", "favorite"]) setEnabled(id, isCurrent);
});
let selectionKey = null;
let shown = null; // The request and the response of the visible image.

export function createSampleRequest({ pick, pick_truncation, condition, change, to, position }) {
  const labels = { condition: Object.fromEntries(condition), change: Object.fromEntries(change) };
  return { seed: pick, truncation: pick_truncation, ...labels, to_seed: to, position };
}

export function renderSelection(state) {
  const upload = state.photo && readUpload(state.photo);
  const key = state.photo ?? (state.pick === null ? null : "sample");
  if (key !== selectionKey) {
    selectionKey = key;
    view.clearRequests();
    showResponse({ image: upload?.preview, original: upload?.preview }, { ...upload, change: {} });
    setText("hint", upload ? "Fitting the model to your photo…" : "");
  }
  getElement("selection").hidden = state.photo ? !upload : !hasSelection(state);
  getElement("strength-row").hidden = !upload;
  getElement("position-row").hidden = Boolean(upload) || state.to === null;
  getElement("walk").hidden = getElement("favorite").hidden = Boolean(upload);
  if (upload) {
    const labels = {
      change: Object.fromEntries(state.change),
      known: Object.fromEntries(state.known),
    };
    view.requestUpdate("edit", {
      digest: upload.digest,
      name: upload.name,
      strength: state.strength,
      ...labels,
    });
  } else if (state.photo) {
    setText("error", "A photo stays in the tab that it was dropped in. Drop it again.");
  } else if (state.pick !== null) {
    view.requestUpdate("sample", { ...createSampleRequest(state), point: state.point });
  }
}

export function formatTitle({ name, seed, to_seed, position }) {
  if (seed === undefined) return name ?? "";
  return (
    `Seed ${seed}` + (to_seed === null ? "" : ` to ${to_seed} at ${Math.round(100 * position)}%`)
  );
}

function showResponse(response, request) {
  shown = { request, response };
  for (const id of ["image", "original", "target"]) {
    if (response[id]) getElement(id).src = response[id];
    else getElement(id).removeAttribute("src");
  }
  getElement("target").parentNode.hidden = !response.target;
  const changes = formatCondition(Object.entries(request.change));
  const labels = response.labels?.map(formatName).join(", ");
  setText("selection-title", formatTitle(request));
  setText("current-labels", labels && `${request.digest ? "Read as" : "Drawn as"}: ${labels}`);
  setText(
    "changes",
    changes ? `Changed to: ${changes}` : model.groups.length ? "Press a label to change it." : "",
  );
  setText("selection-warning", response.warning);
  setText("command", response.command);
  setText("copy", response.command && "Copy command");
  showAttention(response.maps, request.point);
  setCurrentLabels(response.labels);
}

export function selectImage(selection) {
  const { seed, truncation, condition } = readState();
  navigateTo({ ...readState(""), seed, truncation, condition, ...selection });
  setChoosingTarget(false);
  scrollTo({ top: 0 });
}

export function selectSample(seed, truncation) {
  const state = readState();
  if (getElement("walk").ariaPressed === "true" && state.pick !== null) {
    selectImage({ ...state, to: seed, position: 0.5 });
    getElement("position").focus();
  } else {
    selectImage({ ...(seed === state.pick && state), pick: seed, pick_truncation: truncation });
  }
}

function setChoosingTarget(isChoosing) {
  getElement("walk").ariaPressed = isChoosing;
  getElement("walk-hint").hidden = !isChoosing;
  if (isChoosing) getElement("grid").firstChild?.focus();
}

export function closeSelection() {
  const state = readState();
  if (!hasSelection(state)) return;
  const tile = document.querySelector("#grid [aria-current=true]") ?? getElement("grid").firstChild;
  selectImage({});
  (state.photo ? getElement("open-photo") : tile)?.focus();
}

// A photo is shown as a preview, so its file is rendered again at full resolution.
async function saveImage() {
  const { request, response } = shown;
  const stem = request.digest
    ? `${request.name.replace(/\.\w+$/, "")}-edited`
    : formatTitle(request).toLowerCase().replaceAll(" ", "-");
  const name = `${stem} ${formatCondition(Object.entries(request.change))}`.trim().slice(0, 120);
  const { image } = request.digest
    ? await renderView("edit", { ...request, full_size: true })
    : response;
  const bytes = Uint8Array.from(atob(image.split(",")[1]), (character) => character.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "image/png" }));
  createElement("a", { href, download: `${name}.png` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function copyCommand() {
  await navigator.clipboard.writeText(shown.response.command);
  setText("copy", "Copied");
}

bindClick("close", closeSelection);
bindClick("save", () => saveImage().catch(reportError));
bindClick("copy", () => copyCommand().catch(reportError));
bindClick("walk", () => setChoosingTarget(getElement("walk").ariaPressed !== "true"));
// In one column the image is pinned. The CSS uses its height to scroll focused controls clear of it.
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.setProperty("--pinned-height", `${target.offsetHeight}px`);
}).observe(getElement("result"));
