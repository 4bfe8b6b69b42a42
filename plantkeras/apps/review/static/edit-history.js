// Turns commands into edits, with undo and redo.

import { pickFields } from "./annotations.js";

export class EditHistory {
  undoStack = [];
  redoStack = [];

  /** `onEdit(updates)` receives `{ row, changes, previous }` for each edited row. */
  constructor(onEdit) {
    this.onEdit = onEdit;
  }

  /** As one step, assign `getChanges(row)` to each of `rows`. It returns null to skip one. Return the edit count. */
  editRows(rows, getChanges) {
    const updates = rows.flatMap((row) => {
      const changes = getChanges(row);
      return changes ? { row, changes, previous: pickFields(row, changes) } : [];
    });
    this.addStep(updates);
    return updates.length;
  }

  addStep(updates) {
    if (!updates.length) return;
    this.redoStack.length = 0;
    this.#applyUpdates(updates, this.undoStack);
  }

  /** Revert the last step, and return its rows. A value that another page has changed since is a conflict. */
  undo() {
    return this.#applyUpdates(this.undoStack.pop(), this.redoStack);
  }

  /** Repeat the last reverted step, and return its rows. */
  redo() {
    return this.#applyUpdates(this.redoStack.pop(), this.undoStack);
  }

  #applyUpdates(updates, inverseStack) {
    if (!updates) return [];
    inverseStack.push(updates.map(({ row, changes, previous }) => ({ row, changes: previous, previous: changes })));
    this.onEdit(updates);
    return updates.map(({ row }) => row);
  }
}
