// The Datasets tab: new names, the form for evaluations, uploads, and results that follow their run.

import "./case_grid.js";
import { byId, refresh, showProblem, toast } from "./console.js";

const EXAMPLES = { string: "Text", number: "12.5", boolean: "true", array: '["a", "b"]', object: '{"key": "value"}' };
const POLL_MS = 1500;

function followType(form) {
  const { "/type": type, "/operator": operator, "/expected": expected, "/url": url } = form.elements;
  const operators = JSON.parse(form.dataset.operators)[type.value];
  const chosen = operator.value;
  operator.replaceChildren(...Object.keys(operators).map((name) => new Option(name, name, false, name === chosen)));
  const expects = operators[operator.value];
  expected.dataset.type = expects === "string" ? "text" : "json";
  expected.placeholder =
    operator.value === "judge" ? "The criterion" : (EXAMPLES[expects] ?? 'JSON, such as "text" or 12.5');
  expected.closest(".field").hidden = expected.disabled = !expects;
  url.closest(".field").hidden = url.disabled = operator.value !== "webhook";
}

for (const form of document.querySelectorAll("[data-operators]")) {
  for (const select of form.querySelectorAll("select")) select.addEventListener("change", () => followType(form));
  followType(form);
}

// A PUT replaces the entry of its name, which a form for a new one must never do.
for (const form of document.querySelectorAll("[data-taken]")) {
  form.addEventListener("call:before", (event) => {
    const name = form.elements.name.value;
    if (form.dataset.opens) form.dataset.then = `${form.dataset.opens}/${encodeURIComponent(name)}`;
    if (!JSON.parse(form.dataset.taken).includes(name)) return;
    event.preventDefault();
    showProblem(form, { errors: [{ pointer: "name", message: "This name is taken." }] });
  });
}

const upload = document.querySelector("[data-upload]");
// Each message already names its row and column.
upload?.addEventListener("call:refused", ({ detail }) => detail.errors?.forEach((error) => (error.pointer = "file")));
upload?.addEventListener("call:done", ({ detail: { cases, unused_columns: unused } }) => {
  const ignored = unused.length ? ` The agent uses no variable named ${unused.join(", ")}.` : "";
  upload.dataset.done = `Uploaded ${cases.toLocaleString()} ${cases === 1 ? "case" : "cases"}.${ignored}`;
});

async function updateResults() {
  const scrolled = document.querySelector("#results .table").scrollLeft;
  const focused = document.activeElement.id;
  await refresh("results");
  document.querySelector("#results .table").scrollLeft = scrolled;
  byId(focused)?.focus({ preventScroll: true });
}

const complain = (error) => toast(error.message, "bad");

document.addEventListener("call:done", (event) => {
  if (!event.target.matches("[data-rates]")) return;
  event.preventDefault();
  updateResults().catch(complain);
});

function followRun() {
  if (!document.querySelector("[data-unfinished]")) return;
  setTimeout(() => updateResults().then(followRun, complain), POLL_MS);
}

followRun();
