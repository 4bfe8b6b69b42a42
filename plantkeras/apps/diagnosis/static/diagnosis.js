// A diagnosis is {time, model, model_id, advice, preview, prediction}, as the history stores it. `prediction` is as
// `predict --json` prints it, and `advice` has the rows that applied at the time. Older ones lack `model_id` and `advice`.

const MAX_CANDIDATES = 3;
const MIN_CANDIDATE_PROBABILITY = 0.02;

/** Return the diagnosis of `prediction`, by the model of `config`. */
export function createDiagnosis(config, prediction, preview) {
  const shownLabels = [prediction.status, prediction.label, ...(prediction.labels ?? []), ...listCandidates(prediction)];
  const advice = config.advice.filter(({ label }) => shownLabels.includes(label));
  return { time: Date.now(), model: config.model_name, model_id: config.model_id, advice, preview, prediction };
}

/** Return the labels whose probabilities an `uncertain` result lists: those predicted, then the most probable others. */
export function listCandidates({ status, label, labels = [label], probabilities }) {
  if (status !== "uncertain" || label === null) return [];
  const others = Object.keys(probabilities)
    .filter((each) => !labels.includes(each))
    .sort((first, second) => probabilities[second] - probabilities[first])
    .filter((each, rank) => rank === 0 || probabilities[each] >= MIN_CANDIDATE_PROBABILITY);
  return [...labels, ...others.slice(0, Math.max(1, MAX_CANDIDATES - labels.length))];
}

/** Return whether the model has grades only, which are then its classes. A class may also be named like a grade. */
export function hasOnlyGrades({ probabilities, severity_probabilities: gradeProbabilities }) {
  return JSON.stringify(probabilities) === JSON.stringify(gradeProbabilities);
}

export function formatModel(name, id) {
  return id ? `${name} (${id})` : name;
}
