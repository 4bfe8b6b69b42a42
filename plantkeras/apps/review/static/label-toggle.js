// Toggles one of a row's several labels.

import { haveEqualLabels } from "./annotations.js";

/** For each row: its state before the present series of toggles, and after the last one. */
const toggleSeries = new WeakMap();

/** Return the changes that add the label `name` to `row`, or remove it. Toggles that cancel out leave no trace. */
export function getToggleChanges(row, name, isAdded) {
  const series = toggleSeries.get(row);
  const continuesSeries = series && haveEqualLabels(series.after, row) && series.after.reviewed === row.reviewed;
  const before = continuesSeries ? series.before : { labels: row.labels, reviewed: row.reviewed };
  const labels = (row.labels ?? []).filter((label) => label !== name).concat(isAdded ? [name] : []).sort();
  let after = { labels, reviewed: true };
  if (continuesSeries && haveEqualLabels(after, { labels: before.labels ?? [] })) after = before;
  // Only Z says that no label applies to an image that had no label.
  else if (!labels.length && !row.original.labels) after = { labels: null, reviewed: false };
  toggleSeries.set(row, { before, after });
  return after;
}
