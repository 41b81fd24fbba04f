// Choosing words with a mouse, a pen or a finger. Drag over them, or tap the first and then the last.
// The browser keeps a finger's upward and downward moves for scrolling (see touch-action).

const SLOP = 5; // pixels that a tap may move

// `current` gives the note's text while it may be changed. `changed` is called when the selection has.
export function connectPointer(element, current, changed) {
  let press = null;

  element.addEventListener("pointerdown", (event) => {
    const text = current();
    const onScrollbar = event.clientX > element.getBoundingClientRect().left + element.clientLeft + element.clientWidth;
    if (!text?.words.length || event.button || !event.isPrimary || onScrollbar) return;
    press = { text, x: event.clientX, y: event.clientY, word: text.wordAt(event.clientX, event.clientY), dragged: false };
    element.setPointerCapture(event.pointerId);
  });

  element.addEventListener("pointermove", (event) => {
    if (!press) return;
    const [across, down] = [Math.abs(event.clientX - press.x), Math.abs(event.clientY - press.y)];
    if (!press.dragged) {
      if (Math.max(across, down) < SLOP || (event.pointerType !== "mouse" && down > across)) return;
      press.dragged = true;
      press.text.beginPiece(press.word);
    }
    press.text.moveTo(press.text.wordAt(event.clientX, event.clientY), true);
    changed();
  });

  // Or Chromium takes a brisk drag for a fling, and spends the next tap on stopping it.
  element.addEventListener("touchmove", (event) => press?.dragged && event.preventDefault(), { passive: false });

  element.addEventListener("pointerup", (event) => {
    if (press?.dragged) press.text.keepPiece();
    // A stray click must not turn the next Enter into a decision on one word.
    else if (press && (event.pointerType !== "mouse" || press.text.selecting)) press.text.tap(press.word);
    press = null;
    changed();
  });

  element.addEventListener("pointercancel", () => {
    if (press?.dragged) press.text.dropCursor();
    press = null;
    changed();
  });

  element.addEventListener("dblclick", (event) => {
    const text = current();
    if (text?.words.length && !text.selecting) text.tap(text.wordAt(event.clientX, event.clientY));
    changed();
  });
}
