// Puts a question on the page: its item, its members in their sentences, and the whole note of one of them.

import { amount, byId, make, say } from "./dom.js";
import { rules } from "./draw.js";

const STATES = { in: "Take out", opposite: "Opposite", later: "Later", own: "Yes" };
const words = ({ text }, start, end) => [...text].slice(start, end).join("");

export function drawQuestion({ question, items }, members, index, text) {
  drawItems(items);
  const { item, blind } = question ?? {};
  byId("group").className = !question ? "none" : blind ? "blind" : members.length > 1 ? "several" : "one";
  say("asking", !question ? "" : blind ? "Blind check: does this note say it?" : `${phrases(members)} it?`);
  say("wording", item?.text ?? "Nothing is left to ask here.");
  say("rules", item ? [`Case ${item.case} · ${rules(item)}`, item.guidance].filter(Boolean).join("\n") : "");
  say("draft", !question || blind ? "" : `Draft: ${question.found ? "yes" : "no"}`);
  byId("members").replaceChildren(...(blind ? [] : members.map((each, at) => row(each, at, at === index))));
  byId("members").querySelector('[aria-selected="true"]')?.scrollIntoView({ block: "nearest" });
  say("title", members[index]?.title ?? "");
  say("details", "");
  text.draw({ other: members[index]?.others ?? [], evidence: members[index]?.spans ?? [] });
}

const phrases = (members) => (members.length > 1 ? `Do these ${members.length} notes say` : "Does this note say");

// The places of the members whose sentences are in sight.
export function inSight() {
  const frame = byId("members").getBoundingClientRect();
  const boxes = [...byId("members").querySelectorAll("mark")].map((each) => each.getBoundingClientRect());
  return [...boxes.keys()].filter((at) => boxes[at].top >= frame.top && boxes[at].bottom <= frame.bottom);
}

// Each button says just what it would save.
export function drawAnswers(marksFor, unseen) {
  label("yes", "Yes", true, marksFor(true));
  label("no", "No", false, marksFor(false));
  byId("unseen").textContent = unseen ? `Scroll to include ${unseen} more` : "";
}

function label(id, name, answer, marks) {
  const same = marks.filter(({ found }) => found === answer).length;
  const rest = marks.length > same ? `, ${answer ? "no" : "yes"} for ${marks.length - same}` : "";
  say(id, marks.length > 1 || rest ? `${name} for ${same}${rest}` : name);
}

function row(member, at, selected) {
  const { span, sentence, others, state, spans } = member;
  const element = make("li", { role: "option", ariaSelected: String(selected), className: state });
  element.dataset.index = at;
  const button = (textContent, className, action, other = "") => {
    const made = make("button", { textContent, className });
    Object.assign(made.dataset, { action, other });
    return made;
  };
  const phrase = make("mark", { textContent: words(member, ...span) });
  element.append(
    make("kbd", { textContent: at < 9 ? at + 1 : "" }),
    make("span", { className: "sentence" }, words(member, sentence[0], span[0]), phrase, words(member, span[1], sentence[1])),
    button(STATES[state], "state", "takeOut"),
  );
  const line = (...parts) => element.append(make("span", { className: "line" }, ...parts));
  if (state === "own") line(`“${spans.map((each) => words(member, ...each)).join(" … ")}”`);
  else if (others.length) line("Or: ", ...others.map((each, other) => button(words(member, ...each), "other", "otherWords", other)));
  return element;
}

function drawItems(items) {
  const list = byId("stay");
  const [first, chosen] = [list.firstElementChild, list.value];
  if (document.activeElement === list) return; // it may be open
  const groups = [...new Set(items.map((item) => item.case))].map((name) => {
    const option = ({ key, text, marked, notes }) => new Option(`${text} (${amount(marked)} of ${amount(notes)})`, key);
    return make("optgroup", { label: `Case ${name}` }, ...items.filter((item) => item.case === name).map(option));
  });
  list.replaceChildren(first, ...groups);
  list.value = chosen;
}
