// Keeps a page's unsaved edits in localStorage, and takes over those of pages that were closed or reloaded.

export class EditStorage {
  /** Whether the last write succeeded. It fails if storage is blocked or full. */
  isDurable = true;
  #key = null;
  #writeCount = 0;

  /** Resolve to the storage of this page, for the table that is saved to `outputPath`. */
  static open(outputPath) {
    const storage = new EditStorage();
    storage.prefix = `review:${encodeURIComponent(outputPath)}:`;
    storage.pageId = crypto.randomUUID();
    // The lock is held for as long as the page lives, so another page can tell that its edits have an owner.
    const holdLock = (resolve) => navigator.locks.request(storage.pageId, () => new Promise(() => resolve(storage)));
    return new Promise((resolve) => holdLock(resolve).catch(() => resolve(storage)));
  }

  /** Replace this page's entry. Each write has a new key, so a page that adopts a stale entry cannot delete a newer one. */
  write({ pending, conflicts }) {
    const key = pending.length || conflicts.length ? `${this.prefix}${this.pageId}:${this.#writeCount++}` : null;
    try {
      if (key) localStorage.setItem(key, JSON.stringify({ pending, conflicts }));
      if (this.#key) localStorage.removeItem(this.#key);
      this.#key = key;
      this.isDurable = true;
    } catch {
      this.isDurable = false;
    }
  }

  /** Call `adopt(entry)` with each entry whose page is gone. It must `write` the entry's edits as this page's own. */
  async adoptOrphans(adopt) {
    for (const key of this.#listKeys()) {
      const [pageId] = key.slice(this.prefix.length).split(":");
      if (pageId === this.pageId) continue;
      await navigator.locks.request(pageId, { ifAvailable: true }, (lock) => {
        const entry = lock && localStorage.getItem(key);
        if (!entry) return;
        localStorage.removeItem(key); // The quota may not hold it twice.
        adopt(JSON.parse(entry));
      });
    }
  }

  #listKeys() {
    try {
      return Object.keys(localStorage).filter((key) => key.startsWith(this.prefix));
    } catch {
      return []; // Storage is blocked.
    }
  }
}
