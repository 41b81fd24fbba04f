// The note's text on the page, and the words chosen in it.
// Offsets count code points, as Python does. JavaScript's own string indices count an emoji twice.

import { make } from "./dom.js";

const WORD = /\p{Lu}?[\p{Ll}\p{M}]+|[\p{L}\p{M}]+|\p{N}+|\p{S}/gu; // "20yoF" is three words
const length = (text) => [...text].length;
const clamp = (value, highest) => Math.max(0, Math.min(value, highest));
const covers = (spans, at) => spans.some(([start, end]) => start <= at && at < end);
const gap = (at, from, to) => Math.max(from - at, at - to, 0);

export class NoteText {
  constructor(element, text, sections) {
    this.element = element;
    this.sections = new Map(sections.map(([name, start]) => [start, name]));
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
    this.placed = false; // whether the rater put the cursor there
    this.pieces = []; // what has been chosen besides
    this.stretches = []; // the elements that hold the text, by their offsets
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

  // Puts the cursor at an offset if that is in sight, or else on the first word that is.
  start(offset) {
    if (!this.words.length) return;
    const frame = this.element.getBoundingClientRect();
    const boxes = this.boxes();
    const inSight = (box) => box && box.top >= frame.top && box.bottom <= frame.bottom;
    const wanted = offset === undefined ? this.head : this.words.findIndex(([, end]) => end > offset);
    this.anchor = this.head = inSight(boxes[wanted]) ? wanted : Math.max(0, boxes.findIndex(inSight));
    this.placed = false;
  }

  stop() {
    this.pieces = [];
    this.dropCursor();
  }

  dropCursor() {
    this.anchor = null;
    this.placed = false;
  }

  keepPiece() {
    this.pieces = this.chosen;
    this.dropCursor();
  }

  beginPiece(word) {
    if (this.placed) this.keepPiece();
    this.moveTo(word, false);
  }

  tap(word) {
    this.moveTo(word, this.placed);
  }

  moveByWord(step, extend) {
    this.moveTo(clamp(this.head + step, this.words.length - 1), extend);
  }

  moveByLine(step, extend) {
    const boxes = this.boxes();
    const from = boxes[this.head];
    if (!from) return;
    const distance = (box) => {
      const ahead = Math.round((step * (box.top - from.top)) / from.height);
      return ahead > 0 ? ahead * 1e5 + Math.abs(box.left - from.left) : Infinity;
    };
    this.moveTo(this.nearest(boxes, distance), extend);
  }

  moveTo(word, extend) {
    if (!this.words.length) return;
    this.anchor = extend ? (this.anchor ?? this.head) : word;
    this.head = word;
    this.placed = true;
    this.wordElements[word].scrollIntoView({ block: "nearest" });
  }

  // The word on the nearest line that is nearest to a point of the window.
  wordAt(x, y) {
    return this.nearest(this.boxes(), (box) => 1e5 * Math.round(gap(y, box.top, box.bottom)) + gap(x, box.left, box.right));
  }

  nearest(boxes, distance) {
    return boxes.reduce((best, box, word) => (distance(box) < distance(boxes[best]) ? word : best), this.head);
  }

  boxes() {
    return this.wordElements.map((word) => word.getBoundingClientRect());
  }

  // `marks` maps a CSS class to its spans. The text is laid out, and scrolled, only when they have changed.
  draw(marks) {
    if (this.drawn !== JSON.stringify(marks)) this.layOut(marks);
    this.drawn = JSON.stringify(marks);
    this.drawSelection();
  }

  drawSelection() {
    const cursor = this.cursor;
    for (const [at, stretch] of this.stretches) {
      stretch.classList.toggle("piece", covers(this.pieces, at));
      stretch.classList.toggle("cursor", covers(cursor, at));
    }
  }

  layOut(marks) {
    const edges = [0, this.characters.length, ...this.sections.keys(), ...this.words.flat(), ...Object.values(marks).flat(2)];
    const cuts = [...new Set(edges)].sort((a, b) => a - b);
    const content = new DocumentFragment();
    this.stretches = cuts.slice(0, -1).map((at, index) => {
      const className = Object.keys(marks).filter((name) => covers(marks[name], at)).join(" ");
      const stretch = make("span", { className, textContent: this.characters.slice(at, cuts[index + 1]).join("") });
      if (this.sections.has(at)) content.append(make("h2", { textContent: this.sections.get(at) }));
      content.append(stretch);
      return [at, stretch];
    });
    const startingAt = new Map(this.stretches);
    this.wordElements = this.words.map(([start]) => startingAt.get(start));
    const scrolled = this.drawn ? this.element.scrollTop : 0;
    this.element.replaceChildren(content);
    this.element.scrollTop = scrolled;
    this.element.querySelector(".evidence")?.scrollIntoView({ block: "nearest" });
  }
}
