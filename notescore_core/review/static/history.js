// The rater's recent decisions. The server lists them, so they outlast a reload.

import { call } from "./api.js";
import { byId, make } from "./dom.js";

const dialog = byId("history");

export async function showHistory({ open, undo }) {
  const { recent } = await call("recent");
  const button = (textContent, act) => make("button", { textContent, onclick: () => (dialog.close(), act()) });
  const rows = recent.map((each) => {
    const time = new Date(each.made_at).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
    const when = make("span", { className: "muted small", textContent: each.replaced ? `${time} · since replaced` : time });
    const what = make("div", {}, each.summary, make("br"), when);
    return make("li", {}, what, button("Open", () => open(each)), button("Undo", () => undo(each)));
  });
  dialog.querySelector("ol").replaceChildren(...(rows.length ? rows : [make("li", { textContent: "None yet." })]));
  dialog.showModal();
}
