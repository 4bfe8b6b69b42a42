// The lesion overlay of a model that was trained with masks.

const LESION = 2;
const LESION_COLOR = [255, 0, 255, 150];
const BACKGROUND_COLOR = [0, 0, 0, 110];

/**
 * Return a canvas of the label mask `labels` (0 background, 1 leaf, 2 lesion), on which healthy tissue is transparent.
 * If `isRotated`, the mask is that of an image rotated 90° counter-clockwise, and the canvas is upright.
 */
export function drawMask(labels, height, width, isRotated) {
  const image = isRotated ? new ImageData(height, width) : new ImageData(width, height);
  labels.forEach((label, index) => {
    const target = isRotated ? (index % width) * height + height - 1 - Math.floor(index / width) : index;
    if (label === LESION || !label) image.data.set(label ? LESION_COLOR : BACKGROUND_COLOR, 4 * target);
  });
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** Return `drawMask` of the upright base64 PNG `encoded`, whose colors are black, green and red. */
export async function drawEncodedMask(encoded) {
  const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  const bitmap = await createImageBitmap(new Blob([bytes]));
  const { height, width } = bitmap;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.drawImage(bitmap, 0, 0);
  const { data } = context.getImageData(0, 0, width, height);
  const getLabel = (_, index) => (data[4 * index] > 127 ? LESION : Number(data[4 * index + 1] > 127));
  return drawMask(Uint8Array.from({ length: height * width }, getLabel), height, width, false);
}
