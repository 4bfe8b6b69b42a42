// Inference on the server of `plantkeras serve`.

import { createPreview, decodeImage } from "./preprocessing.js";
import { drawEncodedMask } from "./segmentation.js";

/** Return an async function from an image file to its {prediction, preview}. */
export async function loadModel() {
  return async function predictImage(file) {
    // The server reads formats that the browser cannot preview, such as HEIC.
    const [{ mask, ...prediction }, bitmap] = await Promise.all([postImage(file), decodeImage(file).catch(() => null)]);
    const overlay = mask && prediction.status !== "unfamiliar" && (await drawEncodedMask(mask));
    return { prediction: { ...prediction, path: file.name }, preview: bitmap && (await createPreview(bitmap, overlay)) };
  };
}

async function postImage(file) {
  const response = await fetch("predict?mask=true", { method: "POST", body: file }).catch(() => {
    throw new Error("the server cannot be reached. Check the connection and try again");
  });
  const content = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(content.reason ?? content.detail ?? `the server returned HTTP ${response.status}`);
  return content;
}
