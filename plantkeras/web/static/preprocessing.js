// From an image file to the model's input, as plantkeras.images.preprocessing does it.

const MAX_STRIP_PIXELS = 2 ** 21; // Mobile browsers refuse a canvas of a whole large image.
const PREVIEW_SIDE = 560;
const DECODE_MARGIN = 2; // A large image is halved first if it stays this multiple of the model's size, as in `predict`.

/** Decode `file` with its EXIF rotation. Its color profile is ignored, as in training. */
export async function decodeImage(file) {
  try {
    return await createImageBitmap(file, { colorSpaceConversion: "none" });
  } catch {
    throw new Error("the file is damaged, or not an image that this browser can read. Choose a JPEG, PNG or WebP image");
  }
}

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

/** Return `bitmap` as uint8 RGB of shape (height, width, 3), rotated first if `shouldRotate`. */
export function preprocessImage(bitmap, height, width) {
  if (!shouldRotate(bitmap, height, width)) return resizeImage(bitmap, height, width);
  // Rotation and area averaging commute, and the resized image is much smaller.
  const portrait = resizeImage(bitmap, width, height);
  const rotated = new Uint8Array(portrait.length);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const source = 3 * (x * height + (height - 1 - y));
      rotated.set(portrait.subarray(source, source + 3), 3 * (y * width + x));
    }
  }
  return rotated;
}

/** Resize by area averaging, as OpenCV's INTER_AREA does. Canvas scaling gives other pixels in each browser. */
function resizeImage(bitmap, height, width) {
  const isLarge = bitmap.width * bitmap.height > MAX_STRIP_PIXELS;
  const reduction = isLarge && Math.min(bitmap.width / width, bitmap.height / height) >= 2 * DECODE_MARGIN ? 2 : 1;
  const [sourceHeight, sourceWidth] = [bitmap.height, bitmap.width].map((side) => Math.floor(side / reduction));
  const columnEdges = Float64Array.from({ length: width + 1 }, (_, x) => (x * sourceWidth) / width);
  const rowSums = new Float64Array(3 * width);
  const sums = new Float64Array(height * rowSums.length);
  const scale = height / sourceHeight;
  let sourceY = 0;
  for (const row of iterateRows(bitmap, reduction, sourceHeight, sourceWidth)) {
    sumColumns(row, columnEdges, rowSums);
    const top = sourceY * scale;
    const bottom = Math.min(++sourceY * scale, height);
    for (let y = Math.floor(top); y < bottom; y++) {
      const overlap = Math.min(y + 1, bottom) - Math.max(y, top);
      addScaled(sums.subarray(y * rowSums.length), rowSums, (overlap * width) / sourceWidth);
    }
  }
  return new Uint8Array(new Uint8ClampedArray(sums).buffer); // It rounds half to even, as OpenCV does.
}

/** Write to `sums` the RGB sum of `row` between each two `edges`. A pixel that an edge cuts counts in proportion. */
function sumColumns(row, edges, sums) {
  // The integer sums of the pixels left of `x`, and the exact sums left of the previous edge.
  let x = 0, red = 0, green = 0, blue = 0;
  let previousRed = 0, previousGreen = 0, previousBlue = 0;
  for (let index = 1; index < edges.length; index++) {
    for (const end = Math.min(edges[index] | 0, row.length - 1); x < end; x++) {
      const pixel = row[x];
      red = (red + (pixel & 255)) | 0;
      green = (green + ((pixel >> 8) & 255)) | 0;
      blue = (blue + ((pixel >> 16) & 255)) | 0;
    }
    const fraction = edges[index] - x;
    const exactRed = red + fraction * (row[x] & 255);
    const exactGreen = green + fraction * ((row[x] >> 8) & 255);
    const exactBlue = blue + fraction * ((row[x] >> 16) & 255);
    sums[3 * index - 3] = exactRed - previousRed;
    sums[3 * index - 2] = exactGreen - previousGreen;
    sums[3 * index - 1] = exactBlue - previousBlue;
    previousRed = exactRed;
    previousGreen = exactGreen;
    previousBlue = exactBlue;
  }
}

function addScaled(target, values, weight) {
  for (let index = 0; index < values.length; index++) target[index] += weight * values[index];
}

/**
 * Yield `height` rows of `width` little-endian RGBA integers: `bitmap` composited onto white, and divided in size by
 * `reduction`, which is 1 or 2. At exactly half size, bilinear filtering is the average of each 2 × 2 block.
 */
function* iterateRows(bitmap, reduction, height, width) {
  const stripHeight = Math.min(height, Math.ceil(MAX_STRIP_PIXELS / width));
  const context = new OffscreenCanvas(width, stripHeight).getContext("2d", { willReadFrequently: true });
  context.imageSmoothingEnabled = reduction > 1; // An unscaled copy is faster without it.
  for (let top = 0; top < height; top += stripHeight) {
    const rowCount = Math.min(stripHeight, height - top);
    fillWithWhite(context).drawImage(bitmap, 0, -top, bitmap.width / reduction, bitmap.height / reduction);
    const pixels = new Int32Array(context.getImageData(0, 0, width, rowCount).data.buffer);
    for (let y = 0; y < rowCount; y++) yield pixels.subarray(width * y, width * (y + 1));
  }
}

function fillWithWhite(context) {
  context.fillStyle = "white";
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  return context;
}
