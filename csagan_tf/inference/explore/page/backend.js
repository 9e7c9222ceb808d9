// The backend of `csagan explore`: HTTP requests to its server.
import { OfflineError } from "./errors.js";

const POLL_TIMEOUT_MS = 5000;
const uploadedFiles = new Map(); // By digest, to upload them again after a server restart.

async function sendRequest(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new OfflineError();
  });
  const result = await response
    .json()
    .catch(() => ({ error: "The server failed. See its terminal." }));
  if (result.error) throw Object.assign(new Error(result.error), { status: response.status });
  return result;
}

// Only this request has a timeout. The others may take any time on a large model.
export const getModelInfo = () =>
  sendRequest("model", { signal: AbortSignal.timeout(POLL_TIMEOUT_MS) });

// Resolve to the file's `digest`, which identifies it in requests, and a `preview`.
export async function uploadFile(file) {
  const upload = await sendRequest("upload", { method: "PUT", body: file });
  uploadedFiles.set(upload.digest, file);
  return upload;
}

// `view` is "grid", "sample" or "edit".
export async function renderView(view, request) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(request) };
  try {
    return await sendRequest(view, options);
  } catch (error) {
    if (error.status !== 410 || !uploadedFiles.has(request.digest)) throw error;
    await uploadFile(uploadedFiles.get(request.digest));
    return sendRequest(view, options);
  }
}
