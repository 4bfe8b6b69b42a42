// Inference on the device, with ONNX Runtime Web.

import * as ort from "./onnxruntime.js";
import { createPreview, decodeImage, preprocessImage, shouldRotate } from "./preprocessing.js";
import { drawMask } from "./segmentation.js";

const STATUSES = ["ok", "uncertain", "unfamiliar"];

/**
 * Load the model, and return an async function from an image file to its {prediction, preview}.
 * `urls` are the `model` and the gzipped `runtime`. `onProgress` receives the count of bytes loaded so far.
 */
export async function loadModel(urls, onProgress) {
  let byteCount = 0;
  async function fetchStream(url) {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`${url.split("?")[0]} returned HTTP ${response.status}`);
    const transform = (chunk, controller) => {
      onProgress((byteCount += chunk.length));
      controller.enqueue(chunk);
    };
    return response.body.pipeThrough(new TransformStream({ transform }));
  }

  const [modelStream, runtimeStream] = await Promise.all([fetchStream(urls.model), fetchStream(urls.runtime)]);
  const streams = [modelStream, runtimeStream.pipeThrough(new DecompressionStream("gzip"))];
  const [model, wasmBinary] = await Promise.all(streams.map((stream) => new Response(stream).arrayBuffer()));
  // Threads need cross-origin isolation, which a static host does not provide.
  Object.assign(ort.env.wasm, { wasmBinary, numThreads: 1 });
  const session = await ort.InferenceSession.create(model);
  const { name, shape } = session.inputMetadata[0];
  const [, height, width] = shape;
  const runModel = (pixels) => session.run({ [name]: new ort.Tensor("uint8", pixels, shape) });
  await runModel(new Uint8Array(3 * height * width)); // The first run is several times slower: it compiles the kernels.

  return async function predictImage(file) {
    const bitmap = await decodeImage(file);
    try {
      const outputs = await runModel(preprocessImage(bitmap, height, width));
      const prediction = { path: file.name, ...decodeOutputs(outputs) };
      const hasOverlay = outputs.mask && prediction.status !== "unfamiliar";
      const overlay = hasOverlay && drawMask(outputs.mask.data, height, width, shouldRotate(bitmap, height, width));
      return { prediction, preview: await createPreview(bitmap, overlay) };
    } finally {
      bitmap.close();
    }
  };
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
  if (outputs.percent_diseased) prediction.percent_diseased = Number(outputs.percent_diseased.data[0].toFixed(3));
  return task === "segmentation" ? { ...prediction, label: null, confidence: null, probabilities: {} } : prediction;
}

/** Return the most probable of `names`, its probability, and the probability of each name. */
function decodeProbabilities(names, { data }) {
  const highest = Math.max(...data);
  return [names[data.indexOf(highest)], highest, Object.fromEntries(names.map((name, index) => [name, data[index]]))];
}
