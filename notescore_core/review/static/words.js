// The note's text on the page, and choosing words in it.
// Offsets count code points, as Python does. JavaScript's own string indices count an emoji twice.

const WORD = /\p{Lu}?[\p{Ll}\p{M}]+|[\p{L}\p{M}]+|\p{N}+|\p{S}/gu; // "20yoF" is three words
const length = (text) => [...text].length;
const clamp = (value, highest) => Math.max(0, Math.min(value, highest));

export class NoteText {
  constructor(element, text) {
    this.element = element;
    // A lone CR would not break the line. LF does, and is just as long.
    text = text.replace(/\r(?!\n)/g, "\n");
    this.characters = [...text];
    this.words = [];
    let index = 0;
    let offset = 0;
    for (const match of text.matchAll(WORD)) {
      const start = offset + length(text.slice(index, match.index));
      offset = start + length(match[0]);
      index = match.index + match[0].length;
      this.words.push([start, offset]);
    }
    this.head = 0; // the word under the cursor
    this.anchor = null; // the word at the cursor's other end; null while there is no cursor
    this.pieces = []; // what has been chosen besides
  }

  get selecting() {
    return this.anchor !== null || this.pieces.length > 0;
  }

  get cursor() {
    if (this.anchor === null) return [];
    return [[this.words[Math.min(this.anchor, this.head)][0], this.words[Math.max(this.anchor, this.head)][1]]];
  }

  get chosen() {
    return [...this.pieces, ...this.cursor];
  }

  quote(spans) {
    return spans.map(([start, end]) => this.characters.slice(start, end).join("")).join(" … ");
  }

  start(offset) {
    if (offset !== undefined) this.head = Math.max(0, this.words.findIndex(([, end]) => end > offset));
    if (this.words.length) this.anchor = this.head;
  }

  stop() {
    this.anchor = null;
    this.pieces = [];
  }

  keepPiece() {
    this.pieces = this.chosen;
    this.anchor = null;
  }

  moveByWord(step, extend) {
    this.moveTo(clamp(this.head + step, this.words.length - 1), extend);
  }

  moveByLine(step, extend) {
    const boxes = [...this.element.querySelectorAll("[data-word]")].map((word) => word.getClientRects()[0]);
    const from = boxes[this.head];
    if (!from) return;
    const distance = (box) => {
      const ahead = Math.round((step * (box.top - from.top)) / from.height);
      return ahead > 0 ? ahead * 1e5 + Math.abs(box.left - from.left) : Infinity;
    };
    const nearest = boxes.reduce((best, box, word) => (distance(box) < distance(boxes[best]) ? word : best), this.head);
    this.moveTo(nearest, extend);
  }

  moveTo(word, extend) {
    if (!this.words.length) return;
    this.anchor = extend ? (this.anchor ?? this.head) : word;
    this.head = word;
  }

  // Takes over what the mouse has selected in the note, and says whether there was anything.
  takeMouseSelection() {
    const selection = getSelection();
    if (selection.isCollapsed || !this.element.contains(selection.anchorNode)) return false;
    const range = selection.getRangeAt(0);
    let start = this.offsetOf(range.startContainer, range.startOffset);
    let end = this.offsetOf(range.endContainer, range.endOffset);
    while (start < end && !this.characters[start].trim()) start++;
    while (start < end && !this.characters[end - 1].trim()) end--;
    selection.removeAllRanges();
    if (start === end) return false;
    this.anchor = null;
    this.pieces.push([start, end]);
    return true;
  }

  offsetOf(node, offset) {
    const before = new Range();
    before.selectNodeContents(this.element);
    const side = before.comparePoint(node, offset); // a drag may end outside the note
    if (side < 0) return 0;
    if (side === 0) before.setEnd(node, offset);
    return length(before.toString());
  }

  // `marks` maps a CSS class to its spans.
  draw(marks) {
    const layers = Object.entries({ ...marks, piece: this.pieces, cursor: this.cursor });
    const edges = [0, this.characters.length, ...this.words.flat(), ...layers.flatMap(([, spans]) => spans.flat())];
    const cuts = [...new Set(edges)].sort((a, b) => a - b);
    const wordAt = new Map(this.words.map(([start], word) => [start, word]));
    const stretches = new DocumentFragment();
    cuts.slice(0, -1).forEach((at, index) => {
      const stretch = stretches.appendChild(document.createElement("span"));
      stretch.textContent = this.characters.slice(at, cuts[index + 1]).join("");
      for (const [name, spans] of layers) {
        if (spans.some(([start, end]) => start <= at && at < end)) stretch.classList.add(name);
      }
      if (wordAt.has(at)) stretch.dataset.word = wordAt.get(at);
    });
    this.element.replaceChildren(stretches);
    const focus = this.anchor === null ? ".evidence" : `[data-word="${this.head}"]`;
    this.element.querySelector(focus)?.scrollIntoView({ block: "nearest" });
  }
}
