// Sends the pending edits and fetches those of other pages, one request at a time, for as long as the page is open.

import { RETRY_MILLISECONDS, describeError, requestJson } from "./api.js";

export class Synchronizer {
  /** Why the last request failed, or "" if it succeeded. */
  errorMessage = "";
  #endWait = () => {};

  /** `onResponse(response)` is called after each request, with undefined if it failed. */
  constructor({ url, cursor, store, storage, onResponse }) {
    Object.assign(this, { url, cursor, store, storage, onResponse });
    addEventListener("beforeunload", (event) => store.pending.length && event.preventDefault());
    // Timers are throttled while the page is in the background.
    for (const type of ["focus", "visibilitychange"]) addEventListener(type, () => this.requestSync());
  }

  /** Send the next request without the usual delay. */
  requestSync() {
    this.#endWait();
  }

  /** Take over the edits of closed pages. A hidden page leaves them to one where the user would see any conflict. */
  async adoptEdits() {
    if (!document.hidden) await this.storage.adoptOrphans((entry) => this.store.adoptEdits(entry));
  }

  async run() {
    while (true) {
      await this.adoptEdits();
      await this.#sendRequest();
      if (this.store.pending.length && !this.errorMessage) continue;
      await new Promise((resolve) => setTimeout((this.#endWait = resolve), RETRY_MILLISECONDS));
    }
  }

  async #sendRequest() {
    const batch = this.store.getNextBatch();
    // A version that is still an id is that of a refused edit. It is omitted, and so matches none.
    const edits = batch.map(({ row_id, changes, previous, version }) => {
      const numbers = Object.entries(version).filter(([, value]) => typeof value === "number");
      return { row_id, changes, previous, version: Object.fromEntries(numbers) };
    });
    const response = await requestJson(this.url, { edits, cursor: this.cursor }).catch((error) => {
      this.errorMessage = describeError(error);
    });
    if (response) {
      Object.assign(this, { cursor: response.cursor, errorMessage: "" });
      this.store.applyResponse(batch, response);
    }
    this.onResponse(response);
  }
}
