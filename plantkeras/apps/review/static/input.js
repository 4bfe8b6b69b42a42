// Reads keys and clicks the same way on every keyboard layout and at any speed.

/** Run `command` on a click of `button`. A double click runs it once, since the first click may advance the cursor. */
export function bindButton(button, command) {
  button.onclick = (event) => event.detail < 2 && command();
}

/** Return the lowercase name of the key of `event`. On a non-Latin layout, a letter key is named as in QWERTY. */
export function getKeyName({ key, code }) {
  const isAscii = /^[ -~]+$/.test(key);
  return (isAscii ? key : (/^Key(.)$/.exec(code)?.[1] ?? key)).toLowerCase();
}

/** Return the digit on the physical key of `event`, which works with Shift and in any layout, or undefined. */
export function getDigit({ code }) {
  return /^(?:Digit|Numpad)(\d)$/.exec(code)?.[1];
}
