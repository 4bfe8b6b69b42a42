// Inference on the device: downloads the model, and runs it in a worker so that the page stays responsive.

import { Failure } from "./failure.js";
import { downloadFile } from "./http.js";

/**
 * Load the `device` files of app.json, and return an async function from an image file to its {prediction, preview}.
 * `onProgress` receives the fraction of the bytes that have arrived. Only one call of the function may be pending.
 */
export async function loadDeviceModel(device, onProgress) {
  const totalBytes = [...device.model, ...device.runtime].reduce((sum, part) => sum + part.byte_count, 0);
  let loadedBytes = 0;
  async function downloadParts(parts) {
    const blobs = [];
    for (const part of parts) {
      blobs.push(await downloadFile(part, (byteCount) => onProgress((loadedBytes + byteCount) / totalBytes)));
      loadedBytes += part.byte_count;
    }
    return new Blob(blobs);
  }

  const files = { model: await downloadParts(device.model), runtime: await downloadParts(device.runtime) };
  const worker = new Worker("inference-worker.js", { type: "module" });
  await callWorker(worker, files);
  return (file) => callWorker(worker, { file });
}

function callWorker(worker, request) {
  return new Promise((resolve, reject) => {
    worker.onerror = () => reject(new Failure("a script failed to load", "Check the connection, and reload the page.", "reload"));
    worker.onmessage = ({ data }) => ("error" in data ? reject(data.error) : resolve(data.result));
    worker.postMessage(request);
  });
}
