// What the keys and buttons do, in either view.

import { call } from "./api.js";
import { byItem } from "./by_item.js";
import { byNote } from "./by_note.js";
import { byId, say } from "./dom.js";
import { drawExports, drawMode, drawProgress } from "./draw.js";
import { showHistory } from "./history.js";
import { connectPointer } from "./pointer.js";
import { connectSearch } from "./search.js";
import { act, inTurn, turns } from "./turns.js";

const POLL = 2000; // milliseconds between looks at what other raters have done

let view; // once it has something to show
const text = () => view?.text();
const task = () => view.shown().progress.task;

async function turnTo(next, ...what) {
  await next.open(...what);
  view = next;
}

async function undo(decision) {
  if (!decision) return say("saved", "Nothing to undo");
  await view.undo(decision);
  say("saved", `Undone: ${decision.summary}`);
}

const SHARED = {
  keepPiece: () => text().keepPiece(),
  cancel: () => text().stop(),
  comment() {
    byId("comment").hidden = false;
    byId("comment").focus();
  },
  undo: () => undo(view.shown().last),
  history: () =>
    showHistory({
      open: (each) => inTurn(() => turnTo(byNote, each.note, each.item)),
      undo: (each) => inTurn(() => undo(each)),
    }),
  otherView: () => task() === "live" && turnTo(view === byItem ? byNote : byItem),
};
const MAY_QUEUE = ["previous", "next", "undo"];

const DECIDING = {
  s: "select", c: "comment", u: "undo", h: "history", w: "skip", v: "otherView",
  ArrowUp: "previous", k: "previous", ArrowDown: "next", j: "next",
};
const SELECTING = { Enter: "saveWords", s: "saveWords", " ": "keepPiece", Escape: "cancel", c: "comment" };

function perform(name, ...values) {
  const step = SHARED[name] ?? view.actions[name];
  if (step) act(() => step(...values), [...MAY_QUEUE, ...view.mayQueue].includes(name));
}

// What a key does now, if anything.
function meaning(key, shift) {
  if (text().selecting) {
    const step = key === "ArrowLeft" || key === "ArrowUp" ? -1 : 1;
    if (key === "ArrowLeft" || key === "ArrowRight") return () => act(() => text().moveByWord(step, shift));
    if (key === "ArrowUp" || key === "ArrowDown") return () => act(() => text().moveByLine(step, shift));
    return SELECTING[key] && (() => perform(SELECTING[key]));
  }
  if (view === byItem && /^[1-9]$/.test(key)) return () => perform("takeOut", key - 1);
  const name = (shift && view.keys[`Shift ${key}`]) || view.keys[key] || DECIDING[key];
  return name && (() => perform(name));
}

document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.target.matches("input, textarea, select")) return key === "Escape" && event.target.blur();
  if (!view || byId("history").open || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("button") && (key === "Enter" || key === " ")) return;
  const press = key === "/" ? () => (byId("query").focus(), byId("query").select()) : meaning(key, event.shiftKey);
  if (!press) return;
  event.preventDefault();
  // A key that is held down may move, but must not decide items unseen.
  if (!event.repeat || key.startsWith("Arrow")) press();
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-action]");
  const row = event.target.closest("[data-index]");
  const at = row ? Number(row.dataset.index) : undefined;
  if (button && event.detail) button.blur(); // or Enter would click it again
  if (view && (button || row)) perform(button?.dataset.action ?? "choose", at, Number(button?.dataset.other));
});

byId("stay").addEventListener("change", (event) => {
  event.target.blur(); // or the next letter would choose another item
  inTurn(() => turnTo(byItem));
});

connectPointer(byId("note"), () => (turns.pending ? null : text()), () => {
  if (!view) return;
  text().drawSelection();
  drawMode(view.name, text().selecting);
});
connectSearch((key) => turnTo(byNote, key), inTurn);
addEventListener("hashchange", () => location.reload());

turns.afterRefusal = async () => view?.showAgain();
turns.afterStep = () => {
  if (!view) return;
  drawProgress(view.shown().progress);
  drawMode(view.name, text().selecting);
  view.draw();
};

// Only the counts follow other raters. The note stays as the rater is reading it, and a decision on it is checked.
async function poll() {
  const takenBefore = turns.taken;
  const progress = await call("progress").catch(() => null);
  if (view && !turns.pending && turns.taken === takenBefore) {
    if (!progress) drawExports("unknown");
    else if (progress.task !== task()) location.reload();
    else drawProgress((view.shown().progress = progress));
  }
  setTimeout(poll, POLL);
}

inTurn(async () => turnTo((await call("progress")).task === "live" ? byItem : byNote));
setTimeout(poll, POLL);
