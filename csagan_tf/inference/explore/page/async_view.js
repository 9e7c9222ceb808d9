import { renderView } from "./backend.js";
import { reportError } from "./errors.js";
import { model } from "./state.js";

// Keeps `element` up to date with one backend request in flight, so a dragged slider skips the
// values that it has already left. `onResponse(response, request)` renders a result.
export class AsyncView {
  #requested = null;
  #rendered = null;
  #isLoading = false;
  #clearCount = 0;

  constructor(element, onResponse, onStatusChange = () => {}) {
    Object.assign(this, { element, onResponse, onStatusChange });
  }

  get isCurrent() {
    return this.#requested !== null && this.#requested === this.#rendered;
  }

  // Also discards the response to any request in flight.
  clearRequests() {
    this.#requested = this.#rendered = null;
    this.#clearCount++;
    this.#updateStatus();
  }

  async requestUpdate(view, request) {
    this.#requested = JSON.stringify([view, request, model.id]);
    const wasLoading = this.#isLoading;
    this.#isLoading = true;
    this.#updateStatus();
    if (wasLoading) return;
    for (
      let attempted = null;
      this.#requested && !this.isCurrent && attempted !== this.#requested;
    ) {
      const clearCount = this.#clearCount;
      await this.#loadResponse((attempted = this.#requested));
      if (clearCount !== this.#clearCount) attempted = null;
    }
    this.#isLoading = false;
    this.#updateStatus();
  }

  async #loadResponse(key) {
    const [[view, request], clearCount] = [JSON.parse(key), this.#clearCount];
    try {
      const response = await renderView(view, request);
      if (clearCount !== this.#clearCount) return;
      this.#rendered = key;
      this.onResponse(response, request);
    } catch (error) {
      if (key === this.#requested) reportError(error);
    }
  }

  #updateStatus() {
    this.element.ariaBusy = this.#isLoading;
    this.element.classList.toggle("stale", !this.isCurrent);
    this.onStatusChange(this.isCurrent);
  }
}
