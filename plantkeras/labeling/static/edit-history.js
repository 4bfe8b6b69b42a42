// Applies edits to the rows, with undo and redo.

export class EditHistory {
  undoStack = [];
  redoStack = [];

  /** `onEdit(edits)` is called after `rows` has changed. An edit is `{ index, labels, severity, reviewed }`. */
  constructor(rows, onEdit) {
    Object.assign(this, { rows, onEdit });
  }

  /** As one step, assign `getFields(row)` to each of `rows`. It returns null to skip one. Return the edit count. */
  editRows(rows, getFields) {
    const edits = rows.flatMap((row) => {
      const fields = getFields(row);
      return fields ? { ...getState(row), reviewed: true, ...fields } : [];
    });
    if (edits.length) {
      this.redoStack.length = 0;
      this.#applyEdits(edits, this.undoStack);
    }
    return edits.length;
  }

  /** Revert the last step, and return its rows. */
  undo() {
    return this.#applyEdits(this.undoStack.pop(), this.redoStack);
  }

  /** Repeat the last reverted step, and return its rows. */
  redo() {
    return this.#applyEdits(this.redoStack.pop(), this.undoStack);
  }

  #applyEdits(edits, inverseStack) {
    if (!edits) return [];
    inverseStack.push(edits.map(({ index }) => getState(this.rows[index])));
    const rows = edits.map((edit) => Object.assign(this.rows[edit.index], edit));
    this.onEdit(edits);
    return rows;
  }
}

function getState({ index, labels, severity, reviewed }) {
  return { index, labels, severity, reviewed };
}
