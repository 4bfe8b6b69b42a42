// The result card. A diagnosis is {time, model, preview, prediction}, and `prediction` is as `predict --json` prints it.

import { createElement, createImage, formatPercent, formatTime } from "./dom.js";

const MAX_CANDIDATES = 3;
const MIN_CANDIDATE_PROBABILITY = 0.02;

const STATUS_TEXTS = {
  ok: { badge: "Confident" },
  uncertain: {
    badge: "Uncertain",
    heading: "No clear answer",
    explanation: "The model is not confident enough to choose. These are the most likely.",
    steps: [
      "Photograph the clearest symptoms again, close up and in even daylight.",
      "Try two or three other leaves, and see whether one candidate keeps coming first.",
      "Show the plant to an adviser before you treat it.",
    ],
  },
  unfamiliar: {
    badge: "Unfamiliar",
    heading: "Not recognized",
    explanation: "This image is unlike those that the model learned from, so it gives no diagnosis.",
    steps: [
      "Photograph one leaf, in focus and filling the frame.",
      "Check that the model covers this crop.",
      "If this happens again, show the plant to an adviser.",
    ],
  },
  error: { badge: "Error", heading: "No result" },
};

/** The parts of the card, in order. Each takes (diagnosis, advice), and returns an element or a falsy value. */
const SECTIONS = [
  createPreview,
  createSummary,
  createSeverity,
  createPercentDiseased,
  createCandidates,
  createNextSteps,
  createCaption,
];

/** Fill `card` with `diagnosis`. */
export function renderResult(card, diagnosis, advice) {
  card.dataset.status = diagnosis.prediction.status;
  card.replaceChildren(...SECTIONS.map((createSection) => createSection(diagnosis, advice)).filter(Boolean));
}

/** Return the title of `prediction` as an element. It names a class only if the status is `ok`. */
export function createTitle(prediction, advice) {
  const { status } = prediction;
  return status === "ok" ? createLabelNames(prediction, advice) : advice.createName(status, STATUS_TEXTS[status].heading);
}

/** Return the display name of each predicted label, as one element. */
export function createLabelNames({ label, labels = [label], severity, percent_diseased: percent }, advice) {
  if (label === null) return createElement("span", {}, `${percent.toFixed(1)}% diseased`);
  if (!labels.length) return advice.createName(label, "No disease found");
  if (severity === label) return advice.createName(label, `Severity ${severity}`);
  return createElement("span", {}, ...labels.flatMap((each) => [" + ", advice.createName(each)]).slice(1));
}

function createPreview({ preview }) {
  return preview && createImage(preview, { alt: "The image that was checked" });
}

function createSummary({ prediction }, advice) {
  const { status, confidence, reason } = prediction;
  const { badge, explanation } = STATUS_TEXTS[status];
  const okText = confidence === null ? "Measured" : `${badge}: ${formatPercent(confidence)}`;
  const badgeText = status === "ok" ? okText : badge;
  return createElement(
    "div",
    {},
    createElement("h2", { tabindex: -1, "aria-describedby": "result-badge" }, createTitle(prediction, advice)),
    createElement("p", { id: "result-badge", class: "badge" }, badgeText),
    explanation && createElement("p", {}, explanation),
    reason && createElement("p", {}, `${reason[0].toUpperCase()}${reason.slice(1)}.`),
  );
}

function createSeverity({ prediction: { status, label, severity, severity_probabilities: probabilities } }) {
  if (!severity || severity === label || status === "unfamiliar") return null;
  const probability = createElement("span", { class: "muted" }, `(${formatPercent(probabilities[severity])} likely)`);
  return createElement("p", { class: "severity" }, "Severity: ", createElement("strong", { dir: "auto" }, severity), " ", probability);
}

function createPercentDiseased({ preview, prediction: { status, label, percent_diseased: percent } }) {
  if (percent === undefined || status === "unfamiliar") return null;
  const value = label === null ? [] : ["Diseased area: ", createElement("strong", {}, `${percent.toFixed(1)}%`), " "];
  const legend = preview && createElement("span", { class: "muted" }, "Lesions are shown in magenta.");
  return createElement("p", { class: "percent-diseased" }, ...value, legend);
}

function createCandidates({ prediction }, advice) {
  if (prediction.status !== "uncertain") return null;
  const candidates = Object.entries(prediction.probabilities)
    .sort(([, first], [, second]) => second - first)
    .filter(([, probability], rank) => rank < 2 || probability >= MIN_CANDIDATE_PROBABILITY)
    .slice(0, MAX_CANDIDATES);
  const items = candidates.map(([label, probability]) => createCandidate(label, probability, advice));
  return createElement("ol", { class: "candidates", role: "list", "aria-label": "Candidates" }, ...items);
}

function createCandidate(label, probability, advice) {
  const fill = createElement("div", {});
  fill.style.width = `${100 * probability}%`;
  const percent = createElement("span", {}, formatPercent(probability));
  const adviceText = advice.createAdvice(label);
  const summary = createElement("summary", {}, "If it is ", advice.createName(label));
  return createElement(
    "li",
    {},
    createElement("p", { class: "candidate" }, advice.createName(label), " ", percent),
    createElement("div", { class: "bar", "aria-hidden": true }, fill),
    adviceText && createElement("details", {}, summary, adviceText),
  );
}

function createNextSteps({ prediction: { status, label, labels } }, advice) {
  const keys = status !== "ok" ? [status] : labels?.length ? labels : [label];
  const content = keys.map((key) => advice.createAdvice(key)).filter(Boolean);
  const steps = STATUS_TEXTS[status].steps?.map((step) => createElement("li", {}, step));
  if (!content.length && steps) content.push(createElement("ol", { class: "steps" }, ...steps));
  return content.length && createElement("div", {}, createElement("h3", {}, "What to do next"), ...content);
}

function createCaption({ time, prediction: { path } }) {
  const lines = [createElement("bdi", {}, path), createElement("br", {}), formatTime(time)];
  return path && createElement("p", { class: "muted" }, ...lines);
}
