// What the keys and buttons do. The page moves on only once the server has saved a decision.

import { call } from "./api.js";
import { byId, say } from "./dom.js";
import { drawExports, drawMode, drawNote, drawProgress } from "./draw.js";
import { showHistory } from "./history.js";
import { connectPointer } from "./pointer.js";
import { connectSearch } from "./search.js";
import { NoteText } from "./words.js";

const POLL = 2000; // milliseconds between looks at what other raters have done

let note, text, index;
const item = () => note.items[index];
const task = () => note.progress.task;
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
  comment.value = "";
  comment.hidden = true;
}

function show(view, itemKey) {
  if (view.key !== note?.key) text = new NoteText(byId("note"), view.text, view.sections);
  note = view;
  const wanted = view.items.findIndex(({ key }) => key === itemKey);
  turnTo(wanted >= 0 ? wanted : (firstWaiting() ?? 0));
}

const open = async (key, itemKey) => show(await call(`notes/${key}`), itemKey);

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

async function undo(decision) {
  if (!decision) return say("saved", "Nothing to undo");
  show(await call("undo", { action: decision.action, note: decision.note }), decision.item);
  say("saved", `Undone: ${decision.summary}`);
}

const decide = (found, spans) => save([item()], found, spans);
const wordsFound = () => [item(), ...item().opinions].find(({ found }) => found)?.spans ?? null;

const actions = {
  accept: () => task() === "review" && decide(item().found, item().spans),
  reject: () => task() === "review" && (item().found ? actions.notFound() : actions.select()),
  // A first model learns from words, so marking asks for them.
  found: () => (task() === "mark" && !item().found ? actions.select() : decide(true, wordsFound())),
  notFound: () => decide(false, []),
  restNotFound: () => !["review", "settle"].includes(task()) && save(note.items.filter(({ waiting }) => waiting), false, []),
  select: () => text.start(item().spans?.[0]?.[0]),
  saveWords: () => text.selecting && decide(true, text.chosen),
  keepPiece: () => text.keepPiece(),
  cancel: () => text.stop(),
  comment() {
    comment.hidden = false;
    comment.focus();
  },
  previousItem: () => index > 0 && turnTo(index - 1),
  nextItem: () => index < note.items.length - 1 && turnTo(index + 1),
  previousNote: () => open(note.previous),
  nextNote: () => open(note.next),
  skip: async () => show(await call(`waiting?after=${note.key}`)),
  undo: () => undo(note.last),
  history: () =>
    showHistory({ open: (each) => inTurn(() => open(each.note, each.item)), undo: (each) => inTurn(() => undo(each)) }),
};
const MAY_QUEUE = ["previousItem", "nextItem", "previousNote", "nextNote", "skip", "undo"];

const DECIDING = {
  a: "accept", Enter: "accept", r: "reject", s: "select", f: "found", n: "notFound", c: "comment",
  u: "undo", h: "history", w: "skip",
  ArrowUp: "previousItem", k: "previousItem", ArrowDown: "nextItem", j: "nextItem",
  ArrowLeft: "previousNote", ArrowRight: "nextNote",
};
const SELECTING = { Enter: "saveWords", s: "saveWords", " ": "keepPiece", Escape: "cancel", c: "comment" };

// Steps run strictly in turn. After a failure those still queued are dropped, for they counted on its success.
let turn = Promise.resolve();
let [pending, taken, failures] = [0, 0, 0];
function inTurn(step) {
  const failuresBefore = failures;
  document.body.ariaBusy = String(++pending > 0);
  turn = turn.then(async () => {
    try {
      if (failures > failuresBefore) return;
      await step();
      say("problem", "");
    } catch (error) {
      failures++;
      if (error.status === 409 && note) await showAgain().catch(() => {});
      say("problem", error.message);
    } finally {
      taken++;
      document.body.ariaBusy = String(--pending > 0);
      if (note) draw();
    }
  });
}

function draw() {
  drawProgress(note.progress);
  drawMode(text.selecting);
  drawNote(note, text, item());
}

// While the page waits for the server, a rater can't see what a key would decide. So it decides nothing.
function act(step, mayQueue) {
  if (pending && !mayQueue) say("saved", "Ignored: still busy");
  else inTurn(step);
}
const perform = (name) => name && act(actions[name], MAY_QUEUE.includes(name));

function press(key, shift) {
  if (!text.selecting) return perform(key === "n" && shift ? "restNotFound" : DECIDING[key]);
  if (key === "ArrowLeft" || key === "ArrowRight") return act(() => text.moveByWord(key === "ArrowLeft" ? -1 : 1, shift));
  if (key === "ArrowUp" || key === "ArrowDown") return act(() => text.moveByLine(key === "ArrowUp" ? -1 : 1, shift));
  perform(SELECTING[key]);
}

document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.target.matches("input, textarea")) return key === "Escape" && event.target.blur();
  if (!note || byId("history").open || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("button") && (key === "Enter" || key === " ")) return;
  if (key !== "/" && !(key in DECIDING) && !(key in SELECTING)) return;
  event.preventDefault();
  if (key === "/") {
    byId("query").focus();
    byId("query").select();
  }
  // A key that is held down may move, but must not decide items unseen.
  else if (!event.repeat || key.startsWith("Arrow")) press(key, event.shiftKey);
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-action]");
  const row = event.target.closest("#items li");
  if (button && event.detail) button.blur(); // or Enter would click it again
  if (button && note) perform(button.dataset.action);
  if (row) act(() => Number(row.dataset.index) !== index && turnTo(Number(row.dataset.index)));
});

connectPointer(byId("note"), () => (pending ? null : text), () => {
  if (!text) return;
  text.drawSelection();
  drawMode(text.selecting);
});
connectSearch(open, inTurn);
addEventListener("hashchange", () => location.reload());

// Only the counts follow other raters. The note stays as the rater is reading it, and a decision on it is checked.
async function poll() {
  const takenBefore = taken;
  const progress = await call("progress").catch(() => null);
  if (note && !pending && taken === takenBefore) {
    if (!progress) drawExports("unknown");
    else if (progress.task !== task()) location.reload();
    else drawProgress((note.progress = progress));
  }
  setTimeout(poll, POLL);
}

inTurn(async () => show(await call("waiting")));
setTimeout(poll, POLL);
