/** An error with a next step for the user. `action` is "retry" or "reload" if the page offers that as a button. */
export class Failure extends Error {
  constructor(reason, nextStep, action) {
    super(reason);
    Object.assign(this, { nextStep, action });
  }
}

/** Return the failure for an image that cannot be decoded, because of `reason`. */
export function createImageFailure(reason) {
  return new Failure(reason, "Take the photo again, or choose another JPEG, PNG or WebP image.");
}
