// The search box. It keeps the keyboard until Esc or a click elsewhere, so that no letter typed becomes a decision.

import { call } from "./api.js";
import { amount, byId, make } from "./dom.js";

const [form, box, panel] = [byId("find"), byId("query"), byId("matches")];
let found = null; // the matches for what the box says now
let at = -1;

// `open` shows a note. `run` takes a step in its turn.
export function connectSearch(open, run) {
  function go(place) {
    at = place;
    const rows = found.matches.map(({ label }, index) =>
      make("li", { textContent: label, ariaCurrent: String(index === at), onclick: () => choose(index) }),
    );
    panel.querySelector("ol").replaceChildren(...rows);
    const more = found.count > rows.length ? ` The first ${rows.length} of ${amount(found.count)}.` : "";
    panel.querySelector("p").textContent = rows.length ? `Enter: next match. Esc: back to the keys.${more}` : "No note matches.";
    panel.hidden = document.activeElement !== box;
    rows[at]?.scrollIntoView({ block: "nearest" });
    return rows.length && open(found.matches[at].key);
  }

  function choose(index) {
    box.blur();
    run(() => go(index));
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const query = box.value;
    run(async () => {
      if (found?.query === query) return go((at + 1) % found.matches.length);
      found = { query, ...(await call("find", { query })) };
      return go(0);
    });
  });
  box.addEventListener("focus", () => (found = null));
  box.addEventListener("blur", () => (panel.hidden = true));
  panel.addEventListener("mousedown", (event) => event.preventDefault()); // the box would lose focus before the click
}
