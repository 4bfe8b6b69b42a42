// The result card. It shows a diagnosis, or a failure: a diagnosis with the status `error`, a `nextStep` and an `action`.

import { formatModel, hasOnlyGrades, listCandidates } from "./diagnosis.js";
import { createElement, createImage, formatPercent, formatProbability, formatTime } from "./dom.js";

const STATUS_TEXTS = {
  ok: { badge: "Confident" },
  uncertain: {
    badge: "Uncertain",
    heading: "No clear answer",
    explanation: "The model is not confident enough to rely on.",
    steps: [
      "Photograph the clearest symptoms again, close up and in even daylight.",
      "Try two or three other leaves, and see whether the answer stays the same.",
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
  createBestGuess,
  createCandidates,
  createMeasurements,
  createNextSteps,
  createActionButton,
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
export function createLabelNames(prediction, advice) {
  const { label, labels = [label], percent_diseased: percent } = prediction;
  if (label === null) return createElement("span", {}, `${formatPercent(percent)} diseased`);
  if (!labels.length) return advice.createName(label, "No disease found");
  return createElement("span", {}, ...labels.flatMap((each) => [" + ", createLabelName(each, prediction, advice)]).slice(1));
}

function createLabelName(label, prediction, advice) {
  return advice.createName(label, hasOnlyGrades(prediction) ? `Severity ${label}` : undefined);
}

function createPreview({ preview }) {
  return preview && createImage(preview, { alt: "The image that was checked" });
}

function createSummary({ prediction }, advice) {
  const { status, confidence, reason } = prediction;
  const { badge, explanation } = STATUS_TEXTS[status];
  const okText = confidence === null ? "Measured" : `${badge}: ${formatProbability(confidence)}`;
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

function createBestGuess({ prediction }, advice) {
  if (prediction.status !== "uncertain") return null;
  return createFinding("best-guess", "Best guess", createLabelNames(prediction, advice), prediction.confidence);
}

function createFinding(className, heading, value, probability) {
  const likelihood = probability && createElement("span", { class: "muted" }, ` (${formatProbability(probability)} likely)`);
  return createElement("p", { class: className }, `${heading}: `, createElement("strong", { dir: "auto" }, value), likelihood);
}

/** Return the grade and the diseased area. Beside labels, the status and the confidence do not cover them. */
function createMeasurements({ preview, prediction }) {
  const { status, label, severity, severity_probabilities: probabilities, percent_diseased: percent } = prediction;
  if (status === "unfamiliar") return null;
  const hasGrade = severity !== undefined && !hasOnlyGrades(prediction);
  const hasArea = percent !== undefined && label !== null;
  const uncovered = [hasGrade && "the severity", hasArea && "the diseased area"].filter(Boolean).join(" or ");
  const covered = hasOnlyGrades(prediction) ? "the severity" : "the diagnosis";
  const content = [
    hasGrade && createFinding("severity", "Severity", severity, probabilities[severity]),
    hasArea && createFinding("percent-diseased", "Diseased area", formatPercent(percent)),
    status === "ok" && uncovered && createElement("p", { class: "muted" }, `“Confident” is about ${covered} only, not ${uncovered}.`),
    percent !== undefined && preview && createElement("p", { class: "muted" }, "Lesions are shown in magenta."),
  ];
  return content.some(Boolean) && createElement("div", {}, ...content);
}

/** Return the probabilities of the likeliest labels: rivals from a model with one label, independent from any other. */
function createCandidates({ prediction }, advice) {
  const items = listCandidates(prediction).map((label) => createCandidate(label, prediction, advice));
  return items.length && createElement(
    "div",
    {},
    createElement("h3", {}, prediction.labels ? "Each disease, judged separately" : "It may be one of these"),
    prediction.labels && createElement("p", { class: "muted" }, "The chance that the leaf has it. Each is found at a threshold of its own."),
    createElement("ul", { class: "candidates", role: "list" }, ...items),
  );
}

function createCandidate(label, prediction, advice) {
  const probability = prediction.probabilities[label];
  const fill = createElement("div", {});
  fill.style.width = `${100 * probability}%`;
  const decision = prediction.labels && (prediction.labels.includes(label) ? " (found)" : " (not found)");
  const name = createElement("span", {}, createLabelName(label, prediction, advice), createElement("span", { class: "muted" }, decision));
  const percent = createElement("span", {}, formatProbability(probability));
  const adviceText = advice.createAdvice(label);
  const summary = createElement("summary", {}, prediction.labels ? "If it has " : "If it is ", createLabelName(label, prediction, advice));
  return createElement(
    "li",
    {},
    createElement("p", { class: "candidate" }, name, " ", percent),
    createElement("div", { class: "bar", "aria-hidden": true }, fill),
    adviceText && createElement("details", {}, summary, adviceText),
  );
}

function createNextSteps({ nextStep, prediction: { status, label, labels } }, advice) {
  const keys = status !== "ok" ? [status] : labels?.length ? labels : [label];
  const content = nextStep ? [createElement("p", { class: "next-step" }, nextStep)] : keys.flatMap((key) => {
    const text = advice.createAdvice(key);
    return text ? [keys.length > 1 && createElement("strong", {}, advice.createName(key)), text] : [];
  });
  const steps = STATUS_TEXTS[status].steps?.map((step) => createElement("li", {}, step));
  if (!content.length && steps) content.push(createElement("ol", { class: "steps" }, ...steps));
  return content.length && createElement("div", {}, createElement("h3", {}, "What to do next"), ...content);
}

function createActionButton({ action }) {
  if (!action) return null;
  return Object.assign(createElement("button", { type: "button", class: "primary" }, action.text), { onclick: action.run });
}

function createCaption({ time, model, model_id: modelId, prediction: { path } }) {
  const lines = [createElement("bdi", {}, path), formatTime(time), `Model: ${formatModel(model, modelId)}`];
  return path && createElement("p", { class: "muted caption" }, ...lines.flatMap((line) => [createElement("br", {}), line]).slice(1));
}
