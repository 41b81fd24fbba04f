// One note beside its rubric. The page moves on only once the server has saved a decision.

import { call } from "./api.js";
import { byId, say } from "./dom.js";
import { drawNote } from "./draw.js";
import { NoteText } from "./words.js";

let note, text, index;
const item = () => note.items[index];
const task = () => note.progress.task;
const showsAnswers = () => ["live", "review", "recheck"].includes(task());
const comment = byId("comment");

// The least sure of the items that wait. While marking there is no model, so it is the first from `from` on.
function firstWaiting(from = 0) {
  const order = note.items.map((_, step) => (from + step) % note.items.length);
  return order.filter((at) => note.items[at].waiting).sort((a, b) => note.items[a].confidence - note.items[b].confidence)[0];
}

// Chosen words and a comment are about one item, and never pass to the next.
function turnTo(at) {
  index = at;
  text.stop();
  Object.assign(comment, { value: "", hidden: true });
}

function show(view, itemKey) {
  if (view.key !== note?.key) text = new NoteText(byId("note"), view.text, view.sections);
  note = view;
  const wanted = view.items.findIndex(({ key }) => key === itemKey);
  turnTo(wanted >= 0 ? wanted : (firstWaiting() ?? 0));
}

// With no key, the first note that has something waiting.
async function open(key, itemKey) {
  const view = await call(key ? `notes/${key}` : "waiting");
  note = null; // the other view may have drawn over its text
  show(view, itemKey);
}

// After a refusal, what has changed is shown. The rater's comment stays with its item.
async function showAgain() {
  const [shown, { key }, draft] = [note.key, item(), comment.value];
  show(await call(`notes/${shown}`).catch(() => call("waiting")), key);
  if (note.key === shown && item().key === key) Object.assign(comment, { value: draft, hidden: !draft });
}

async function save(items, found, spans) {
  if (!items.length) return;
  const marks = items.map(({ key, seen }) => ({
    feature_key: key, seen, found, spans, comment: key === item().key ? comment.value.trim() : null,
  }));
  const { view } = await call("decide", { note: note.key, marks });
  say("saved", `Saved: ${found ? "found" : "not found"} · ${items.length > 1 ? `${items.length} items` : items[0].text}`);
  show(view, item().key);
  const next = firstWaiting(index);
  if (next !== undefined) turnTo(next);
  // Somebody who corrects an item that did not wait wants to see the result.
  else if (view.progress.waiting && items.some(({ waiting }) => waiting)) await actions.skip();
}

const decide = (found, spans) => save([item()], found, spans);
const wordsFound = () => [item(), ...item().opinions, item().model].find((each) => each?.found)?.spans ?? null;

const actions = {
  accept: () => showsAnswers() && decide(item().found, item().spans),
  reject: () => showsAnswers() && (item().found ? actions.notFound() : item().model?.found ? actions.found() : actions.select()),
  // A first model learns from words, so marking asks for them.
  found: () => (task() === "mark" && !item().found ? actions.select() : decide(true, wordsFound())),
  notFound: () => decide(false, []),
  restNotFound: () => !showsAnswers() && task() !== "settle" && save(note.items.filter(({ waiting }) => waiting), false, []),
  select: () => text.start((item().spans?.[0] ?? item().nearest?.[0] ?? item().model?.spans[0])?.[0]),
  saveWords: () => text.selecting && decide(true, text.chosen),
  choose: (at) => at !== index && turnTo(at),
  previous: () => index > 0 && turnTo(index - 1),
  next: () => index < note.items.length - 1 && turnTo(index + 1),
  previousNote: () => open(note.previous),
  nextNote: () => open(note.next),
  skip: async () => show(await call(`waiting?after=${note.key}`)),
};

export const byNote = {
  name: "note",
  keys: {
    a: "accept", Enter: "accept", r: "reject", f: "found", n: "notFound", "Shift n": "restNotFound",
    ArrowLeft: "previousNote", ArrowRight: "nextNote",
  },
  mayQueue: ["previousNote", "nextNote", "skip"],
  actions,
  open,
  showAgain,
  undo: async ({ action, note, item }) => show(await call("undo", { action, note }), item),
  draw: () => drawNote(note, text, item()),
  shown: () => note,
  text: () => text,
};
