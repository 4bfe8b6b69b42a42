// The rows as the page shows them: the server's values, overlaid with the edits that it has not acknowledged yet.
//
// An edit is `{ id, row_id, changes, previous, version }`. `version` has the server's number for each field of `changes`,
// or the id of the pending edit that the user saw there, which is replaced by a number once that edit is saved.

import { pickFields } from "./annotations.js";

export class RowStore {
  /** The edits to send, oldest first. */
  pending = [];
  /** The edits that the server refused, each with the `detail` of an invalid one, until the user resolves them. */
  conflicts = [];
  #savedRows;
  #rowsById;
  #storage;

  /** `rows` are updated in place. `onChange(rows)` then receives those that another page has edited. */
  constructor(rows, storage, onChange) {
    this.#savedRows = new Map(rows.map((row) => [row.id, { ...row }]));
    this.#rowsById = new Map(rows.map((row) => [row.id, row]));
    this.#storage = storage;
    this.onChange = onChange;
  }

  getRow(id) {
    return this.#rowsById.get(id);
  }

  /** Queue an edit for each `{ row, changes, previous }`, where `previous` has the values that it means to replace. */
  addEdits(updates) {
    const edits = updates.map(({ row, changes, previous }) => {
      return { id: crypto.randomUUID(), row_id: row.id, changes, previous, version: pickFields(row.version, changes) };
    });
    this.pending = this.pending.concat(edits);
    this.#commit(edits);
  }

  /** Take over the edits of a page that is gone, except for rows that were deleted from the table since. */
  adoptEdits({ pending, conflicts }) {
    const hasRow = (edit) => this.#rowsById.has(edit.row_id);
    this.pending = this.pending.concat(pending.filter(hasRow));
    this.conflicts = this.conflicts.concat(conflicts.filter(hasRow));
    this.#commit([...pending, ...conflicts].filter(hasRow));
  }

  removeConflicts(conflicts) {
    const removed = new Set(conflicts);
    this.conflicts = this.conflicts.filter((conflict) => !removed.has(conflict));
    this.#commit(conflicts);
  }

  /** Return the oldest pending edit of each row. A later one needs the version that the earlier one will get. */
  getNextBatch() {
    return Array.from(Map.groupBy(this.pending, (edit) => edit.row_id).values(), ([edit]) => edit);
  }

  /** Apply the server's response to `batch`: a result for each edit, and the `rows` that have changed. */
  applyResponse(batch, { results, rows }) {
    if (!batch.length && !rows.length) return;
    const savedIds = new Set(batch.filter((_, index) => results[index].status === "saved").map((edit) => edit.row_id));
    const getState = (row) => JSON.stringify([row.labels, row.severity, row.reviewed]);
    const changedRows = rows.filter((row) => !savedIds.has(row.id) && getState(row) !== getState(this.#savedRows.get(row.id)));
    for (const row of rows) this.#savedRows.set(row.id, row);

    const sent = new Set(batch);
    this.pending = this.pending.filter((edit) => !sent.has(edit));
    const pendingByRow = Map.groupBy(this.pending, (edit) => edit.row_id);
    const conflictsById = new Map(this.conflicts.map((conflict) => [conflict.id, conflict]));
    for (const [index, edit] of batch.entries()) {
      // An edit replaces the values of an earlier refused one that the user saw when making it.
      for (const field of ["labels", "severity"]) delete conflictsById.get(edit.version[field])?.changes[field];
      const { status, detail } = results[index];
      if (status === "saved") this.#resolveVersions(pendingByRow.get(edit.row_id) ?? [], edit);
      else this.conflicts.push({ ...edit, detail });
    }
    this.conflicts = this.conflicts.filter(({ changes }) => "labels" in changes || "severity" in changes);
    this.#commit(rows.map((row) => ({ row_id: row.id })), changedRows.map((row) => this.getRow(row.id)));
  }

  #resolveVersions(laterEdits, savedEdit) {
    const savedVersion = this.#savedRows.get(savedEdit.row_id).version;
    for (const { version } of laterEdits) {
      for (const field in version) if (version[field] === savedEdit.id) version[field] = savedVersion[field];
    }
  }

  /** Store the edits, and recompute the rows of `edits`. */
  #commit(edits, externallyChangedRows = []) {
    this.#storage.write(this);
    const pendingByRow = Map.groupBy(this.pending, (edit) => edit.row_id);
    const conflictIds = new Set(this.conflicts.map((conflict) => conflict.row_id));
    for (const { row_id: id } of edits) {
      const saved = this.#savedRows.get(id);
      const row = Object.assign(this.getRow(id), saved, { version: { ...saved.version }, hasConflict: conflictIds.has(id) });
      for (const edit of pendingByRow.get(id) ?? []) {
        Object.assign(row, edit.changes);
        for (const field in edit.changes) row.version[field] = edit.id;
      }
    }
    this.onChange(externallyChangedRows);
  }
}
