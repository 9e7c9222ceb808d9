// Opens a dropped or chosen photo. The URL holds only a key into this tab's `sessionStorage`.
import { uploadFile } from "./backend.js";
import { bindClick, getElement } from "./elements.js";
import { reportError } from "./errors.js";
import { model } from "./state.js";

export const readUpload = (key) => JSON.parse(sessionStorage.getItem(`photo ${key}`));

async function storeUpload(file) {
  if (file.size > model.max_upload)
    throw new Error(`An image must be at most ${model.max_upload >> 20} MB.`);
  const key = crypto.randomUUID().slice(0, 8);
  const upload = { ...(await uploadFile(file)), name: file.name };
  sessionStorage.setItem(`photo ${key}`, JSON.stringify(upload));
  return key;
}

export function bindUploads(onUpload) {
  const openFile = async (file) =>
    file && model?.can_edit && storeUpload(file).then(onUpload, reportError);
  const overlay = getElement("drop");
  bindClick("open-photo", () => getElement("file").click());
  getElement("file").onchange = ({ target }) =>
    openFile(target.files[0]).then(() => (target.value = ""));
  overlay.ondragleave = () => (overlay.hidden = true);
  addEventListener("dragover", (event) => {
    event.preventDefault();
    overlay.hidden = !(model?.can_edit && event.dataTransfer.types.includes("Files"));
  });
  addEventListener("drop", (event) => {
    event.preventDefault();
    overlay.hidden = true;
    openFile(event.dataTransfer.files[0]);
  });
}
