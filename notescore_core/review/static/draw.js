// Puts the server's view of the sitting, and of a note, on the page.

import { amount, byId, make, say } from "./dom.js";

const TASKS = {
  live: ["Grade", "", "Your items are decided in every note."],
  review: ["Review scores", "awaiting review", "Nothing awaits your review."],
  mark: ["Mark notes", "left to mark", "Your notes are marked. The next notescore run trains on them."],
  audit: ["Blind audit", "left to mark", "Your audit is complete. notescore evaluate gives the figures."],
  double: ["Double marking", "left to mark", "Your notes are marked. Disagreements are settled once all have finished."],
  settle: ["Settle disagreements", "left to settle", "Your disagreements are settled."],
  recheck: ["Recheck marks", "left to recheck", "Your marks are rechecked. The next notescore run trains on them."],
};
const EXPORTS = {
  current: ["good", "Grade files are up to date"],
  updating: ["warn", "Updating the grade files…"],
  frozen: ["warn", "Grades are final: changes go to changes.csv"],
  failed: ["bad", "Grade files are out of date: see the terminal"],
  unknown: ["bad", "No answer from the server"],
};

export function drawProgress({ task, who, model, notice, asked, waiting, team, exports, figures }) {
  const [name, left, done] = TASKS[task];
  const others = Object.entries(team).filter(([rater]) => rater !== who);
  document.title = `${name} · notescore`;
  say("task", name);
  say("who", `${who}${["review", "recheck"].includes(task) ? ` · model ${model}` : ""}`);
  for (const part of document.querySelectorAll("[data-tasks]")) part.hidden = !part.dataset.tasks.includes(task);
  if (figures) drawFigures(figures);
  else {
    say("left", `${amount(waiting)} of ${amount(asked)} items ${left}`);
    byId("progress").value = asked ? 1 - waiting / asked : 1;
    say("team", others.map(([rater, count]) => `${rater} ${amount(count)}`).join(" · "));
  }
  say("notice", notice);
  const leave = others.length ? "." : ": press Ctrl+C in the terminal to finish.";
  const ending = figures?.enough ? "The drafts now agree well enough with you to stop." : !waiting && done;
  say("finished", ending ? `${ending} Every decision is saved${leave}` : "");
  drawExports(exports);
}

// A sitting ends when the drafts are good enough, not when every item is decided, so it has no bar to fill.
function drawFigures({ pairs, marked, checked, agreement, low, high, errors, kappa }) {
  const interval = `${Math.floor(100 * low)} to ${Math.ceil(100 * high)}`;
  const measured = `Agreement ${(100 * agreement).toFixed(1)}% (${interval}) · about ${amount(Math.round(errors))} errors left`;
  say("left", checked ? measured : "Agreement is not measured yet");
  say("team", `${amount(marked)} of ${amount(pairs)} decided · ${amount(checked)} blind${checked ? ` · kappa ${kappa.toFixed(2)}` : ""}`);
  byId("progress").hidden = true;
}

export function drawExports(state) {
  const [tone, text] = EXPORTS[state] ?? ["", ""];
  say("exports", text);
  byId("exports").className = `badge ${tone}`;
}

export function drawNote(note, text, current) {
  say("title", note.title);
  say("details", note.details.map(([name, value]) => `${name}: ${value}`).join(" · "));
  say("position", `${amount(note.place + 1)} of ${amount(note.places)}`);
  say("points", `${amount(note.points)} of ${amount(note.max_points)} points`);
  const words = current.spans ?? current.opinions.flatMap((opinion) => opinion.spans ?? []);
  const evidence = !words.length && current.waiting && current.model ? current.model.spans : words;
  text.draw({ other: note.items.flatMap((item) => item.spans ?? []), evidence });
  byId("items").replaceChildren(...note.items.map((item, index) => row(item, index, text, item === current)));
  byId("items").querySelector('[aria-selected="true"]').scrollIntoView({ block: "nearest" });
}

export function drawMode(view, selecting) {
  document.body.dataset.view = view;
  byId("deciding").hidden = selecting;
  byId("selecting").hidden = !selecting;
}

function row(item, index, text, selected) {
  const element = make("li", { role: "option", ariaSelected: String(selected) });
  element.dataset.index = index;
  const add = (className, textContent) => textContent && element.append(make("span", { className, textContent }));
  const answer = ({ found, spans }) => (!found ? "Not found" : spans?.length ? `Found: “${text.quote(spans)}”` : "Found");
  add(item.found ? "sign yes" : "sign", item.found === null ? "○" : item.found ? "✓" : "–");
  add("wording", item.text);
  add(...badge(item));
  if (item.disputed) for (const opinion of item.opinions) add("line", `${opinion.who} · ${answer(opinion)}`);
  else if (item.model && item.waiting) {
    add("line", `Marked · ${answer(item)}`);
    add("line reason", `Model · ${answer(item.model)}`);
  } else if (item.found || (item.found === false && (selected || item.waiting))) add("line", answer(item));
  if (selected && !item.found && item.waiting && item.nearest?.length) add("line", `Nearest: “${text.quote(item.nearest)}”`);
  for (const { who, comment } of item.opinions) add("line comment", comment && `${who}: ${comment}`);
  add("line reason", item.reason);
  if (selected) add("line guidance", [rules(item), item.guidance].filter(Boolean).join("\n"));
  return element;
}

export function rules({ points, group, group_max, section, critical }) {
  const worth = `${amount(points)} ${Math.abs(points) === 1 ? "point" : "points"}`;
  const capped = group && `group ${group} earns at most ${amount(group_max)}`;
  return [worth, capped, section && `section ${section}`, critical && "critical"].filter(Boolean).join(" · ");
}

function badge({ disputed, decided_by, dealt_to, confidence, waiting, model }) {
  if (disputed) return ["badge bad", dealt_to ? `disputed · for ${dealt_to}` : "disputed"];
  if (dealt_to) return ["badge", `for ${dealt_to}`];
  if (model && waiting) return ["badge warn", "recheck"];
  if (decided_by) return ["badge good", decided_by];
  if (confidence === null) return waiting ? ["badge warn", "to mark"] : ["badge", "unmarked"];
  const sure = `${Math.min(99, Math.round(100 * confidence))}% sure`;
  return waiting ? ["badge warn", `check · ${sure}`] : ["badge", sure];
}
