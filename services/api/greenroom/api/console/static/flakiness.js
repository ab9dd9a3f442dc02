// Applying a suggested `repeat` and `min_pass_rate` to the draft.

import { byId, send, toast } from "./console.js";
import { load } from "./drafts.js";
import { read, write } from "./exact_json.js";

const { agent, hash } = byId("flakiness")?.dataset ?? {};

async function apply({ value: name, dataset: { repeat, rate } }) {
  const tests = (await load(`${agent}/draft`)).value?.get("tests") ?? [];
  const test = tests.find((each) => each.get("name") === name) ?? new Map();
  test.set("repeat", read(repeat)).set("min_pass_rate", read(rate));
  // The suggestion is for the draft that this page shows, so the server refuses it for any other.
  await send(`PUT ${agent}/tests/${encodeURIComponent(name)}`, write(test), { "If-Match": `"${hash}"` });
  sessionStorage.setItem("done", "Applied. The draft needs a new run before it can be published.");
  location.reload();
}

for (const button of document.querySelectorAll("button[data-repeat]")) {
  button.onclick = () =>
    apply(button).catch((error) =>
      toast(error.problem?.status === 412 ? "Someone has saved the draft since this page was opened. Reload it." : error.message, "bad"),
    );
}
