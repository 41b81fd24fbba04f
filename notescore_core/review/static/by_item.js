// One item's like phrases from across the class, answered together; or one random note, marked blind.

import { call } from "./api.js";
import { byId, say } from "./dom.js";
import { drawAnswers, drawQuestion, inSight } from "./draw_question.js";
import { NoteText } from "./words.js";

// How a member stands to the group's answer, in the order that taking it out goes through. One given words is "own".
const NEXT_STATE = { in: "opposite", opposite: "later", later: "in", own: "in" };

let shown, members, text, index;
const question = () => shown.question;
const member = () => members[index];
const comment = byId("comment");
const stayOn = () => byId("stay").value || null;

// A comment stays with its member, and chosen words never pass to the next.
function turnTo(at) {
  keepComment();
  index = at;
  if (member()) member().seen = true;
  text = new NoteText(byId("note"), member()?.text ?? "", member()?.sections ?? []);
  Object.assign(comment, { value: member()?.comment ?? "", hidden: !member()?.comment });
}

function keepComment() {
  if (member()) member().comment = comment.value.trim();
}

function show(view) {
  shown = view;
  members = (question()?.members ?? []).map((each) => ({ ...each, state: "in", spans: each.span ? [each.span] : null }));
  index = -1;
  turnTo(0);
  byId("members").scrollTop = 0;
}

const ask = async (passing = false) => show(await call("question", { stay_on: stayOn(), passing }));

// The marks that the group's answer would save. A member that has never been in sight gets none, and comes again.
function marksFor(answer) {
  return members
    .filter(({ state, seen }) => seen && state !== "later")
    .map(({ key, state, spans, comment }) => {
      const found = state === "own" || answer === (state === "in");
      return { note: key, found, spans: found ? spans : [], comment };
    });
}

async function answer(found) {
  keepComment();
  const marks = marksFor(found);
  if (!marks.length) return ask(true);
  const { item, blind } = question();
  const passing = members.some(({ state }) => state === "later");
  show((await call("answer", { item: item.key, blind, marks, stay_on: stayOn(), passing })).view);
  say("saved", `Saved: ${shown.last.summary}`);
}

function takeOut(at) {
  if (members.length < 2 || !members[at]) return;
  turnTo(at);
  Object.assign(member(), { state: NEXT_STATE[member().state], spans: [member().span] });
}

function giveWords(spans) {
  Object.assign(member(), { state: "own", spans });
  text.stop();
  return members.length === 1 && answer(true);
}

function noteWhatIsSeen() {
  for (const at of inSight()) members[at].seen = true;
  drawAnswers(marksFor, members.filter(({ seen }) => !seen).length);
}
byId("members").addEventListener("scroll", noteWhatIsSeen);

const actions = {
  yes: () => answer(true),
  no: () => answer(false),
  takeOut: (at = index) => takeOut(at),
  otherWords(at, other) {
    turnTo(at);
    return giveWords([member().others[other]]);
  },
  select: () => text.start(member()?.spans?.[0][0]),
  saveWords: () => text.selecting && giveWords(text.chosen),
  choose: (at) => at !== index && turnTo(at),
  previous: () => index > 0 && turnTo(index - 1),
  next: () => index < members.length - 1 && turnTo(index + 1),
  // A blind check can't be put off, or the hard ones would go unmeasured.
  skip: () => !question()?.blind && ask(true),
};

export const byItem = {
  name: "item",
  keys: { y: "yes", f: "yes", n: "no", x: "takeOut", " ": "takeOut" },
  mayQueue: [],
  actions,
  open: () => ask(),
  showAgain: () => ask(),
  async undo({ action }) {
    await call("undo", { action });
    await ask();
  },
  draw() {
    drawQuestion(shown, members, index, text);
    noteWhatIsSeen();
  },
  shown: () => shown,
  text: () => text,
};
