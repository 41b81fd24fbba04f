// Steps run strictly in turn. After a failure those still queued are dropped, for they counted on its success.

import { say } from "./dom.js";

let turn = Promise.resolve();
let failures = 0;

// `afterRefusal` shows what has changed, and `afterStep` draws the page.
export const turns = { pending: 0, taken: 0, afterRefusal: async () => {}, afterStep: () => {} };

export function inTurn(step) {
  const failuresBefore = failures;
  document.body.ariaBusy = String(++turns.pending > 0);
  turn = turn.then(async () => {
    try {
      if (failures > failuresBefore) return;
      await step();
      say("problem", "");
    } catch (error) {
      failures++;
      if (error.status === 409) await turns.afterRefusal().catch(() => {});
      say("problem", error.message);
    } finally {
      turns.taken++;
      document.body.ariaBusy = String(--turns.pending > 0);
      turns.afterStep();
    }
  });
}

// While the page waits for the server, a rater can't see what a key would decide. So it decides nothing.
export function act(step, mayQueue) {
  if (turns.pending && !mayQueue) say("saved", "Ignored: still busy");
  else inTurn(step);
}
