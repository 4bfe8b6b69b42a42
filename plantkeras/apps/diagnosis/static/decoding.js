// From an image file to an upright bitmap, as `plantkeras.images.codec.decode_image` does it.

import { createImageFailure } from "./failure.js";

const ORIENTATION_TAG = 0x0112;
const START_OF_SCAN = 0xda, END_OF_IMAGE = 0xd9;
/** The canvas transform of each EXIF orientation from 2 to 8, about the image's center. */
const ORIENTATION_MATRICES = [
  [-1, 0, 0, 1], [-1, 0, 0, -1], [1, 0, 0, -1], [0, 1, 1, 0], [0, 1, -1, 0], [0, -1, -1, 0], [0, -1, 1, 0],
];

/** Return {bitmap, isJpeg} for `file`, with its EXIF rotation applied. Its color profile is ignored, as in training. */
export async function decodeImage(file) {
  try {
    const bytes = new Uint8Array(await file.arrayBuffer());
    const isJpeg = bytes[0] === 0xff && bytes[1] === 0xd8;
    if (isJpeg ? isTruncatedJpeg(bytes) : isTruncatedPng(bytes)) throw new RangeError("the file is truncated");
    const orientation = readText(bytes, 8) === "WEBP" ? takeWebpOrientation(bytes) : 1;
    const bitmap = await createImageBitmap(new Blob([bytes]), { colorSpaceConversion: "none" });
    return { bitmap: applyOrientation(bitmap, orientation), isJpeg };
  } catch {
    throw createImageFailure("the file is damaged, or not an image that this browser can read");
  }
}

function readText(bytes, offset) {
  return String.fromCharCode(...bytes.subarray(offset, offset + 4));
}

/** Return whether no end marker follows the first scan. Firefox would decode the file, and leave the rest blank. */
function isTruncatedJpeg(bytes) {
  for (let offset = 2; (offset = bytes.indexOf(0xff, offset) + 1); ) {
    const marker = bytes[offset];
    if (marker === END_OF_IMAGE) return false;
    // A header segment is skipped by its length, because it may hold a thumbnail with its own end marker.
    if (marker >= 0xc0 && marker < 0xff && (marker < 0xd0 || marker >= START_OF_SCAN)) {
      offset += 256 * bytes[offset + 1] + bytes[offset + 2];
    }
    if (!(offset < bytes.length)) break;
  }
  return true;
}

function isTruncatedPng(bytes) {
  if (readText(bytes, 0) !== "\x89PNG") return false;
  const view = new DataView(bytes.buffer);
  for (let offset = 8; offset + 8 <= bytes.length; offset += 12 + view.getUint32(offset)) {
    if (readText(bytes, offset + 4) === "IEND") return false;
  }
  return true;
}

/** Return the EXIF orientation of the WebP file `bytes`, and reset it there to 1: only some browsers apply it. */
function takeWebpOrientation(bytes) {
  const view = new DataView(bytes.buffer);
  try {
    let chunk = 12;
    while (readText(bytes, chunk) !== "EXIF") chunk += 8 + 2 * Math.ceil(view.getUint32(chunk + 4, true) / 2);
    const header = chunk + (readText(bytes, chunk + 8) === "Exif" ? 14 : 8);
    const isLittleEndian = readText(bytes, header).startsWith("II");
    const directory = header + view.getUint32(header + 4, isLittleEndian);
    for (let index = 0; index < view.getUint16(directory, isLittleEndian); index++) {
      const entry = directory + 2 + 12 * index;
      if (view.getUint16(entry, isLittleEndian) !== ORIENTATION_TAG) continue;
      const orientation = view.getUint16(entry + 8, isLittleEndian);
      view.setUint16(entry + 8, 1, isLittleEndian);
      return orientation;
    }
  } catch {
    // A read past the end: the EXIF chunk is missing or malformed, which does not invalidate the pixels.
  }
  return 1;
}

function applyOrientation(bitmap, orientation) {
  const matrix = ORIENTATION_MATRICES[orientation - 2];
  if (!matrix) return bitmap;
  const [width, height] = orientation > 4 ? [bitmap.height, bitmap.width] : [bitmap.width, bitmap.height];
  const context = new OffscreenCanvas(width, height).getContext("2d");
  context.imageSmoothingEnabled = false;
  context.setTransform(...matrix, width / 2, height / 2);
  context.drawImage(bitmap, -bitmap.width / 2, -bitmap.height / 2);
  bitmap.close();
  return context.canvas.transferToImageBitmap();
}
