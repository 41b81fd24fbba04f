// What the keys and buttons do. The page moves on only once the server has saved a decision.

import { byId, drawNote, drawProgress, drawSession, say } from "./draw.js";
import { NoteText } from "./words.js";

let task, note, text, index, poll;
const done = []; // this tab's decisions, for undo
const item = () => note.items[index];

async function call(path, body) {
  // The token travels after the # of the address, which browsers keep out of requests and referrers.
  const headers = { "X-Token": location.hash.slice(1), "Content-Type": "application/json" };
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(`/api/${path}`, request).catch(() => {
    throw new Error("notescore review has stopped, so that was not saved. Start it again: earlier decisions are kept.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function showProgress(progress) {
  note.progress = progress;
  drawProgress(task, progress);
  clearTimeout(poll);
  if (["updating", "failed"].includes(progress.exports)) {
    poll = setTimeout(() => call("progress").then(({ exports }) => showProgress({ ...note.progress, exports }), () => {}), 1000);
  }
}

// The least sure of the items that wait. While marking there is no model, so it is the first from `from` on.
function firstWaiting(from = 0) {
  const order = note.items.map((_, step) => (from + step) % note.items.length);
  return order.filter((at) => note.items[at].waiting).sort((a, b) => note.items[a].confidence - note.items[b].confidence)[0];
}

function show(view, at) {
  if (view.key !== note?.key) {
    text = new NoteText(byId("note"), view.text);
    byId("note").scrollTop = 0;
  }
  text.stop();
  note = view;
  index = at ?? firstWaiting() ?? 0;
}

async function save(marks, summary) {
  if (!marks.length) return;
  const { action, view } = await call("decide", { note: note.key, marks });
  done.push({ action, key: note.key, index, summary });
  say("saved", `Saved: ${summary}`);
  show(view, index);
  const next = firstWaiting(index);
  if (next !== undefined) index = next;
  // Somebody who corrects an item that did not wait wants to see the result.
  else if (view.progress.waiting && marks.some((mark) => mark.waiting)) await actions.skip();
}

const mark = ({ key, waiting }, found, spans) => ({ feature_key: key, waiting, found, spans });
const decide = (found, spans) => save([mark(item(), found, spans)], `${found ? "found" : "not found"} · ${item().text}`);
const open = async (path) => show(await call(path));

const actions = {
  accept: () => task === "review" && decide(item().found, item().spans),
  reject: () => task === "review" && (item().found ? actions.notFound() : actions.select()),
  // A first model learns from words, so marking asks for them.
  found: () => (task === "mark" ? actions.select() : decide(true, item().found ? item().spans : null)),
  notFound: () => decide(false, []),
  restNotFound: () =>
    task !== "review" &&
    save(note.items.filter((each) => each.waiting).map((each) => mark(each, false, [])), "the rest not found"),
  select: () => text.start(item().spans?.[0]?.[0]),
  saveWords: () => text.selecting && decide(true, text.chosen),
  keepPiece: () => text.keepPiece(),
  cancel: () => text.stop(),
  previousItem: () => (index = Math.max(index - 1, 0)),
  nextItem: () => (index = Math.min(index + 1, note.items.length - 1)),
  previousNote: () => open(`notes/${note.previous}`),
  nextNote: () => open(`notes/${note.next}`),
  skip: () => open(`waiting?after=${note.key}`),
  async undo() {
    const last = done.at(-1);
    if (!last) return say("saved", "Nothing to undo");
    show(await call("undo", { action: last.action, note: last.key }), last.index);
    say("saved", `Undone: ${done.pop().summary}`);
  },
};

const DECIDING = {
  a: "accept", Enter: "accept", r: "reject", s: "select", f: "found", n: "notFound", u: "undo", w: "skip",
  ArrowUp: "previousItem", k: "previousItem", ArrowDown: "nextItem", j: "nextItem",
  ArrowLeft: "previousNote", ArrowRight: "nextNote",
};
const SELECTING = { Enter: "saveWords", s: "saveWords", " ": "keepPiece", Escape: "cancel" };

function press(key, shift) {
  if (!text.selecting) return actions[key === "n" && shift ? "restNotFound" : DECIDING[key]]?.();
  if (key === "ArrowLeft" || key === "ArrowRight") return text.moveByWord(key === "ArrowLeft" ? -1 : 1, shift);
  if (key === "ArrowUp" || key === "ArrowDown") return text.moveByLine(key === "ArrowUp" ? -1 : 1, shift);
  return actions[SELECTING[key]]?.();
}

// Steps run strictly in turn, so a fast typist's key acts on the item that the key before it led to.
// After a failure, the keys already typed would act on the wrong item, and are dropped.
let turn = Promise.resolve();
let failures = 0;
function inTurn(step) {
  const failuresBefore = failures;
  turn = turn.then(async () => {
    if (failures > failuresBefore) return;
    try {
      await step();
      say("problem", "");
      drawNote(note, text, item());
      showProgress(note.progress);
    } catch (error) {
      failures++;
      say("problem", error.message);
    }
  });
}

document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.target === byId("query")) return key === "Escape" && event.target.blur();
  if (!note || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("button") && (key === "Enter" || key === " ")) return;
  if (key !== "/" && !(key in DECIDING) && !(key in SELECTING)) return;
  event.preventDefault();
  if (key === "/") byId("query").select();
  // A key that is held down may move, but must not decide items unseen.
  else if (!event.repeat || key.startsWith("Arrow")) inTurn(() => press(key, event.shiftKey));
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const row = event.target.closest("#items li");
  if (button && event.detail) button.blur(); // or Enter would click it again
  if (button && note && event.detail < 2) inTurn(actions[button.dataset.action]);
  if (row) inTurn(() => (index = Number(row.dataset.index)));
});

document.addEventListener("mouseup", () => text?.takeMouseSelection() && inTurn(() => {}));

byId("find").addEventListener("submit", (event) => {
  event.preventDefault();
  byId("query").blur();
  inTurn(() => open(`find?${new URLSearchParams({ query: byId("query").value, after: note.key })}`));
});

addEventListener("hashchange", () => location.reload());

inTurn(async () => {
  const session = await call("session");
  task = session.task;
  drawSession(session);
  await open("waiting");
});
