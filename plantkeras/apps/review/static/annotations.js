// Predicates and formatting for the rows of `table.json`. `labels` is a sorted array, or null if there is no label.

export function formatLabels(labels) {
  return labels.join(" + ") || "none";
}

export function getFileName(row) {
  return row.path.split(/[\\/]/).at(-1);
}

export function haveEqualLabels(first, second) {
  return JSON.stringify(first.labels?.toSorted()) === JSON.stringify(second.labels?.toSorted());
}

export function isChanged(row) {
  return !haveEqualLabels(row, row.original) || row.severity !== row.original.severity;
}

export function isExcluded(row) {
  return row.reviewed && !row.labels;
}

export function disagreesWithModel(row) {
  return Boolean(row.labels && row.suggested) && !haveEqualLabels(row, row.suggested);
}

/** Return the values of `source` for the keys of `fields`. */
export function pickFields(source, fields) {
  return Object.fromEntries(Object.keys(fields).map((field) => [field, source[field]]));
}
