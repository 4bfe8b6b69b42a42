// The worker that decodes images and runs the model with ONNX Runtime Web.
// A request is {model, runtime}, which are blobs, or {file}. Its reply is {result}, or {error} with a failure's fields.

import { decodeImage } from "./decoding.js";
import * as ort from "./onnxruntime.js";
import { createPreview, preprocessImage, shouldRotate } from "./preprocessing.js";
import { drawMask } from "./segmentation.js";

const STATUSES = ["ok", "uncertain", "unfamiliar"];
const MIN_LEAF_FRACTION = 0.002;

let session;

async function loadModel(model, gzippedRuntime) {
  const wasmBinary = await new Response(gzippedRuntime.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
  // Threads need cross-origin isolation, which a static host does not provide.
  Object.assign(ort.env.wasm, { wasmBinary, numThreads: 1 });
  session = await ort.InferenceSession.create(await model.arrayBuffer());
  const [, height, width] = session.inputMetadata[0].shape;
  await runModel(new Uint8Array(3 * height * width)); // The first run is several times slower: it compiles the kernels.
}

function runModel(pixels) {
  const { name, shape } = session.inputMetadata[0];
  return session.run({ [name]: new ort.Tensor("uint8", pixels, shape) });
}

async function predictImage(file) {
  const [, height, width] = session.inputMetadata[0].shape;
  const { bitmap, isJpeg } = await decodeImage(file);
  try {
    const outputs = await runModel(preprocessImage({ bitmap, isJpeg }, height, width));
    const prediction = { path: file.name, ...decodeOutputs(outputs) };
    const hasOverlay = outputs.mask && prediction.status !== "unfamiliar";
    const overlay = hasOverlay && drawMask(outputs.mask.data, height, width, shouldRotate(bitmap, height, width));
    return { prediction, preview: await createPreview(bitmap, overlay) };
  } finally {
    bitmap.close();
  }
}

/** Convert the model's output tensors to the fields of `predict --json`. */
function decodeOutputs(outputs) {
  const { classes, grades, task } = JSON.parse(new TextDecoder().decode(outputs.metadata.data));
  const [label, confidence, probabilities] = decodeProbabilities(classes, outputs.probabilities);
  const prediction = { label, confidence, status: STATUSES[outputs.status.data[0]], probabilities };
  if (outputs.labels) {
    const labels = classes.filter((_, index) => outputs.labels.data[index]);
    Object.assign(prediction, { labels, label: labels.join(" + ") || "none", confidence: outputs.confidence.data[0] });
  }
  if (grades) {
    [prediction.severity, , prediction.severity_probabilities] = decodeProbabilities(grades, outputs.severity_probabilities);
  }
  if (outputs.mask) {
    const leafFraction = outputs.mask.data.filter(Boolean).length / outputs.mask.size;
    prediction.percent_diseased = Number(outputs.percent_diseased.data[0].toFixed(3));
    if (leafFraction < MIN_LEAF_FRACTION) prediction.reason = "the model finds no leaf";
  }
  if (outputs.ood_score) prediction.ood_score = outputs.ood_score.data[0];
  return task === "segmentation" ? { ...prediction, label: null, confidence: null, probabilities: {} } : prediction;
}

/** Return the most probable of `names`, its probability, and the probability of each name. */
function decodeProbabilities(names, { data }) {
  const highest = Math.max(...data);
  return [names[data.indexOf(highest)], highest, Object.fromEntries(names.map((name, index) => [name, data[index]]))];
}

self.onmessage = async ({ data: { model, runtime, file } }) => {
  try {
    postMessage({ result: await (model ? loadModel(model, runtime) : predictImage(file)) });
  } catch (error) {
    postMessage({ error: { message: error.message || String(error), nextStep: error.nextStep } });
  }
};
