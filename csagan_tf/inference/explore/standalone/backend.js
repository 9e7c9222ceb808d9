// The backend of an HTML export. It replaces `page/backend.js`, and responds as `handlers.py` does.
import { getElement } from "./elements.js";
import { generateImages, readPayload } from "./generator.js";
import { sampleLabelQuantile, sampleLatent } from "./random.js";
import { getGroupNames, model } from "./state.js";

const ANY = -1;
const BATCH_SIZE = 8;
const modelInfoPromise = readPayload("info-payload").then((response) => response.json());

export const getModelInfo = () => modelInfoPromise;

export const uploadFile = null; // The model's description has no `can_edit`.

export const renderView = (view, request) => (view === "grid" ? renderGrid : renderSample)(request);

function parseCondition(values) {
  const specified = new Map();
  for (const [name, value] of Object.entries(values)) {
    for (const other of value ? getGroupNames(name) : []) specified.set(other, 0);
    specified.set(name, value);
  }
  return model.label_names.map((name) => specified.get(name) ?? ANY);
}

function createInput(seed, truncation, condition) {
  return {
    z: sampleLatent(seed, model.latent_dim, truncation),
    condition,
    quantile: sampleLabelQuantile(seed),
  };
}

const getWarning = ({ isSeen }) => (isSeen ? "" : model.unseen_message);

const mixVectors = (a, b, weightA, weightB) =>
  a.map((value, index) => weightA * value + weightB * b[index]);

function applySlerp(start, end, t) {
  const dot = start.reduce((sum, value, index) => sum + value * end[index], 0);
  const angle = Math.acos(dot / (Math.hypot(...start) * Math.hypot(...end)));
  const getWeight = (fraction) =>
    angle > 0 ? Math.sin(fraction * angle) / Math.sin(angle) : fraction;
  return mixVectors(start, end, getWeight(1 - t), getWeight(t));
}

async function renderGrid({ seed, truncation, condition: values }) {
  const [condition, results] = [parseCondition(values), []];
  while (results.length < model.grid_size) {
    const seeds = Array.from({ length: BATCH_SIZE }, (_, index) => seed + results.length + index);
    results.push(
      ...(await generateImages(seeds.map((each) => createInput(each, truncation, condition)))),
    );
  }
  return {
    images: results.slice(0, model.grid_size).map(({ image }) => image),
    warning: getWarning(results[0]),
  };
}

async function renderSample({ seed, to_seed, position, truncation, ...request }) {
  const [condition, change] = [request.condition, request.change].map(parseCondition);
  const applyChange = (labels) =>
    labels.map((value, index) => (change[index] === ANY ? value : change[index]));
  const [start, end, requested] = await generateImages([
    createInput(seed, truncation, condition),
    createInput(to_seed ?? seed, truncation, condition),
    createInput(seed, truncation, applyChange(condition)),
  ]);
  const t = to_seed === null ? 0 : position;
  const [current, target] = await generateImages([
    {
      z: applySlerp(start.z, end.z, t),
      condition: applyChange(mixVectors(start.labels, end.labels, 1 - t, t)),
    },
    { z: end.z, condition: applyChange(end.labels) },
  ]);
  return {
    image: current.image,
    original: start.image,
    target: to_seed === null ? null : target.image,
    labels: model.label_names.filter((_, index) => start.labels[index]),
    warning: getWarning(requested),
  };
}

getElement("licenses").addEventListener("toggle", async ({ target }) => {
  target.querySelector("pre").textContent = await (await readPayload("licenses-payload")).text();
});
