// Puts the server's view of a note on the page. Everything goes in as text, never as HTML.

const TASKS = {
  review: ["Review scores", "awaiting review", "Nothing awaits review."],
  mark: ["Mark notes", "left to mark", "These notes are marked. The next notescore run trains on them."],
  audit: ["Blind audit", "left to mark", "The audit is complete. notescore evaluate gives the figures."],
};
const EXPORTS = {
  current: ["good", "Grade files are up to date"],
  updating: ["warn", "Updating the grade files…"],
  frozen: ["warn", "Grades are final: changes go to changes.csv"],
  failed: ["bad", "Grade files are out of date: see the terminal"],
};

export const byId = (id) => document.getElementById(id);
const amount = (value) => value.toLocaleString("en");
const sum = (items) => items.reduce((total, item) => total + item.points, 0);

export function say(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

export function drawSession({ task, who, model }) {
  document.title = `${TASKS[task][0]} · notescore`;
  say("task", TASKS[task][0]);
  say("who", `Saving as ${who}${task === "review" ? ` · model ${model}` : ""}`);
  for (const button of document.querySelectorAll("[data-tasks]")) button.hidden = !button.dataset.tasks.includes(task);
}

export function drawProgress(task, { asked, waiting, exports }) {
  say("left", `${amount(waiting)} of ${amount(asked)} items ${TASKS[task][1]}`);
  byId("progress").value = asked ? 1 - waiting / asked : 1;
  say("finished", waiting ? "" : `${TASKS[task][2]} Every decision is saved: press Ctrl+C in the terminal to finish.`);
  const [tone, text] = EXPORTS[exports] ?? ["", ""];
  say("exports", text);
  byId("exports").className = `badge ${tone}`;
}

export function drawNote(note, text, current) {
  say("title", `Note ${note.pn_num} · case ${note.case_num}`);
  say("details", note.details.map(([name, value]) => `${name}: ${value}`).join(" · "));
  say("position", `${amount(note.place + 1)} of ${amount(note.places)}`);
  const [earned, most] = [note.items.filter((item) => item.found), note.items.filter((item) => item.points > 0)];
  say("points", `${amount(sum(earned))} of ${amount(sum(most))} points`);
  text.draw({ other: note.items.flatMap((item) => item.spans ?? []), evidence: current.spans ?? [] });
  byId("items").replaceChildren(...note.items.map((item, index) => row(item, index, text, item === current)));
  byId("items").querySelector('[aria-selected="true"]').scrollIntoView({ block: "nearest" });
  byId("deciding").hidden = text.selecting;
  byId("selecting").hidden = !text.selecting;
}

function row(item, index, text, selected) {
  const element = document.createElement("li");
  element.dataset.index = index;
  element.setAttribute("role", "option");
  element.setAttribute("aria-selected", selected);
  const add = (className, textContent) =>
    element.append(Object.assign(document.createElement("span"), { className, textContent }));
  add(item.found ? "sign yes" : "sign", item.found === null ? "○" : item.found ? "✓" : "–");
  add("wording", item.text);
  add(...badge(item));
  if (item.found) add("answer", item.spans?.length ? `Found: “${text.quote(item.spans)}”` : "Found");
  else if (item.found === false && (selected || item.waiting)) add("answer", "Not found");
  return element;
}

function badge({ decided_by, confidence, waiting }) {
  if (decided_by) return ["badge good", decided_by];
  if (confidence === null) return ["badge warn", "to mark"];
  const sure = `${Math.min(99, Math.round(100 * confidence))}% sure`;
  return waiting ? ["badge warn", `check · ${sure}`] : ["badge", sure];
}
