// The two error banners.
import { getElement, setText } from "./elements.js";

export class OfflineError extends Error {}

export function reportError(error) {
  if (error instanceof OfflineError) getElement("offline").hidden = false;
  else setText("error", error.message);
}
