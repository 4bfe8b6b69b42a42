// From a decoded image to the model's input, as plantkeras.images.preprocessing does it, and to its preview.

import { allocateImage, averageBlocks, resizeImage } from "./resizing.js";

const MAX_STRIP_PIXELS = 2 ** 21; // Mobile browsers refuse a canvas of a whole large image.
const PREVIEW_SIDE = 560;
const DECODE_MARGIN = 2;
const JPEG_REDUCTIONS = [8, 4, 2];

/** Return a small JPEG of `bitmap` for display, under the canvas `overlay` if there is one. It has no metadata. */
export function createPreview(bitmap, overlay) {
  const scale = Math.min(1, PREVIEW_SIDE / Math.max(bitmap.width, bitmap.height));
  const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "medium";
  fillWithWhite(context).drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  if (overlay) context.drawImage(overlay, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.8 });
}

/** Return whether `bitmap` is rotated 90° counter-clockwise: it is portrait, and the model's input is landscape. */
export function shouldRotate(bitmap, height, width) {
  return width > height && bitmap.height > bitmap.width;
}

/** Return the result of `decodeImage` as uint8 RGB of shape (height, width, 3), rotated first if `shouldRotate`. */
export function preprocessImage({ bitmap, isJpeg }, height, width) {
  // `predict` decodes a large JPEG at a reduced size, which is close to the mean of each block of pixels.
  const [shortSide, longSide] = [bitmap.height, bitmap.width].sort((first, second) => first - second);
  const maxReduction = isJpeg ? Math.min(shortSide / height, longSide / width) / DECODE_MARGIN : 1;
  const image = readPixels(bitmap, JPEG_REDUCTIONS.find((reduction) => reduction <= maxReduction) ?? 1);
  const { data } = resizeImage(shouldRotate(bitmap, height, width) ? rotateImage(image) : image, height, width);
  return new Uint8Array(data.buffer);
}

/** Return `bitmap` composited onto white, and divided in size by `reduction`. */
function readPixels(bitmap, reduction) {
  const { height, width } = bitmap;
  const image = allocateImage(Math.ceil(height / reduction), Math.ceil(width / reduction));
  const stripHeight = Math.min(height, reduction * Math.ceil(MAX_STRIP_PIXELS / width / reduction));
  const context = new OffscreenCanvas(width, stripHeight).getContext("2d", { willReadFrequently: true });
  context.imageSmoothingEnabled = false;
  for (let top = 0; top < height; top += stripHeight) {
    fillWithWhite(context).drawImage(bitmap, 0, -top);
    const strip = dropAlpha(context.getImageData(0, 0, width, Math.min(stripHeight, height - top)));
    image.data.set(averageBlocks(strip, reduction, reduction).data, (3 * image.width * top) / reduction);
  }
  return image;
}

function dropAlpha({ data, height, width }) {
  let target = 0;
  for (let source = 0; source < data.length; source += 4) {
    data[target++] = data[source];
    data[target++] = data[source + 1];
    data[target++] = data[source + 2];
  }
  return { data: data.subarray(0, target), height, width };
}

function rotateImage({ data, height, width }) {
  const rotated = allocateImage(width, height);
  let target = 0;
  for (let x = width - 1; x >= 0; x--) {
    for (let y = 0; y < height; y++) {
      for (let channel = 0; channel < 3; channel++) rotated.data[target++] = data[3 * (y * width + x) + channel];
    }
  }
  return rotated;
}

function fillWithWhite(context) {
  context.fillStyle = "white";
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  return context;
}
