// `plantkeras.images.codec.resize_image`, bit for bit: OpenCV's INTER_AREA, with its order of operations and rounding.
// An 8-bit model can change its answer when a few pixels change by one level.
// An image is {data, height, width}, and `data` is a Uint8ClampedArray of RGB values, which rounds half to even.

const { ceil, floor, fround, min } = Math;
const FIXED_POINT_ONE = 2048;
const MIN_OVERLAP = 1e-3;

export function allocateImage(height, width) {
  return { data: new Uint8ClampedArray(3 * height * width), height, width };
}

/** Return `image` resized to `height` × `width`. */
export function resizeImage(image, height, width) {
  const reduced = downscaleImage(image, min(image.height, height), min(image.width, width));
  return reduced.height === height && reduced.width === width ? reduced : upscaleImage(reduced, height, width);
}

/** Return the mean of each block of `blockHeight` × `blockWidth` pixels. The last row and column fill partial blocks. */
export function averageBlocks(image, blockHeight, blockWidth, roundsHalfUp) {
  if (blockHeight * blockWidth === 1) return image;
  const result = allocateImage(ceil(image.height / blockHeight), ceil(image.width / blockWidth));
  const [source, target, lastColumn] = [image.data, result.data, image.width - 1];
  const scale = fround(1 / (blockHeight * blockWidth));
  const offset = roundsHalfUp ? scale / 2 : 0;
  let index = 0;
  for (let top = 0; top < image.height; top += blockHeight) {
    for (let left = 0; left < image.width; left += blockWidth) {
      let red = 0, green = 0, blue = 0;
      for (let y = top; y < top + blockHeight; y++) {
        const rowStart = min(y, image.height - 1) * image.width;
        for (let x = left; x < left + blockWidth; x++) {
          const pixel = 3 * (rowStart + min(x, lastColumn));
          red += source[pixel];
          green += source[pixel + 1];
          blue += source[pixel + 2];
        }
      }
      target[index++] = fround(red * scale) + offset;
      target[index++] = fround(green * scale) + offset;
      target[index++] = fround(blue * scale) + offset;
    }
  }
  return result;
}

function downscaleImage(image, height, width) {
  const [scaleY, scaleX] = [1 / (height / image.height), 1 / (width / image.width)];
  if ([scaleY, scaleX].every(Number.isInteger)) return averageBlocks(image, scaleY, scaleX, scaleY === 2 && scaleX === 2);
  const result = allocateImage(height, width);
  const columnWeights = computeAreaWeights(image.width, width, scaleX).flatMap((weights, x) =>
    weights.map(([sourceX, weight]) => ({ source: 3 * sourceX, target: 3 * x, weight })),
  );
  const [rowSums, sums] = [new Float32Array(3 * width), new Float32Array(3 * width)];
  computeAreaWeights(image.height, height, scaleY).forEach((rowWeights, y) => {
    sums.fill(0);
    for (const [sourceY, rowWeight] of rowWeights) {
      const row = image.data.subarray(3 * image.width * sourceY);
      rowSums.fill(0);
      for (const { source, target, weight } of columnWeights) {
        for (let channel = 0; channel < 3; channel++) rowSums[target + channel] += fround(row[source + channel] * weight);
      }
      for (let index = 0; index < sums.length; index++) sums[index] += fround(rowSums[index] * rowWeight);
    }
    result.data.set(sums, y * sums.length);
  });
  return result;
}

/** Return the [source index, weight] pairs of each of `size` pixels, which each cover `scale` source pixels. */
function computeAreaWeights(sourceSize, size, scale) {
  return Array.from({ length: size }, (_, index) => {
    const [start, end] = [index * scale, index * scale + scale];
    const length = min(scale, sourceSize - start);
    const last = min(floor(end), sourceSize - 1);
    const first = min(ceil(start), last);
    const wholePixels = Array.from({ length: last - first }, (_, offset) => [first + offset, 1]);
    return [[first - 1, first - start], ...wholePixels, [last, min(end - last, 1, length)]]
      .filter(([, overlap]) => overlap > MIN_OVERLAP)
      .map(([source, overlap]) => [source, fround(overlap / length)]);
  });
}

function upscaleImage(image, height, width) {
  const result = allocateImage(height, width);
  const columns = computeLinearWeights(image.width, width);
  let index = 0;
  for (const row of computeLinearWeights(image.height, height)) {
    const [upperRow, lowerRow] = [row.first, row.second].map((y) => image.data.subarray(3 * image.width * y));
    for (const { first, second, firstWeight, secondWeight } of columns) {
      for (let channel = 0; channel < 3; channel++) {
        const upper = upperRow[3 * first + channel] * firstWeight + upperRow[3 * second + channel] * secondWeight;
        const lower = lowerRow[3 * first + channel] * firstWeight + lowerRow[3 * second + channel] * secondWeight;
        result.data[index++] = (((row.firstWeight * (upper >> 4)) >> 16) + ((row.secondWeight * (lower >> 4)) >> 16) + 2) >> 2;
      }
    }
  }
  return result;
}

/** Return the two source indices of each of `size` pixels, and their fixed-point weights. */
function computeLinearWeights(sourceSize, size) {
  const zoom = size / sourceSize;
  return Array.from({ length: size }, (_, index) => {
    const first = floor(index * (1 / zoom));
    const fraction = Math.max(0, fround(index + 1 - (first + 1) * zoom)) % 1;
    const [firstWeight, secondWeight] = [fround(1 - fraction), fraction].map((each) => roundHalfToEven(each * FIXED_POINT_ONE));
    return { first, second: min(first + 1, sourceSize - 1), firstWeight, secondWeight };
  });
}

function roundHalfToEven(value) {
  return value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
}
