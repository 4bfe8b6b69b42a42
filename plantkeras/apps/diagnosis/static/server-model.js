// Inference on the server of `plantkeras serve`.

import { decodeImage } from "./decoding.js";
import { createImageFailure } from "./failure.js";
import { requestJson } from "./http.js";
import { createPreview } from "./preprocessing.js";
import { drawEncodedMask } from "./segmentation.js";

/** Return the {prediction, preview} of `file`, and the `configVersion` of the server that answered. */
export async function predictOnServer(file, controller) {
  const options = { method: "POST", body: file, redirect: "manual", controller };
  const { headers, content: { mask, ...prediction } } = await requestJson("predict?mask=true", "probabilities", options);
  if (prediction.status === "error") throw createImageFailure(prediction.reason);
  // The server reads formats that the browser cannot preview, such as HEIC.
  const { bitmap } = await decodeImage(file).catch(() => ({}));
  const overlay = mask && prediction.status !== "unfamiliar" && (await drawEncodedMask(mask));
  const preview = bitmap && (await createPreview(bitmap, overlay));
  bitmap?.close();
  return { prediction: { ...prediction, path: file.name }, preview, configVersion: headers.get("X-Config-Version") };
}
