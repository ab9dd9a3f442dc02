// A conversation's page: the dialog that makes a test from it, and what remains to do after erasing its contact.

import { byId, element, notice } from "./console.js";

const form = document.querySelector("#make-test form");
const made = byId("made");
let pressed;

function followType() {
  for (const part of form.querySelectorAll("[data-for]")) {
    part.hidden = part.disabled = !part.dataset.for.split(" ").includes(form.elements["/type"].value);
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.upTo === undefined) return;
  form.elements["/up_to"].value = target.dataset.upTo;
  made.replaceChildren();
});

form.addEventListener("change", followType);
form.addEventListener("input", () => made.replaceChildren());
form.addEventListener("submit", (event) => (pressed = event.submitter));

form.addEventListener("call:before", ({ detail }) => {
  made.replaceChildren();
  if (pressed?.value) detail.body.save = pressed.value;
});

form.addEventListener("call:done", (event) => {
  event.preventDefault();
  const { test, warnings, content_hash: saved } = event.detail;
  const link = element("a", { href: form.querySelector("[data-tests]")?.dataset.tests }, "Open the tests");
  made.replaceChildren(
    saved
      ? notice("good", [`Saved “${test.name}” to the draft. `, link])
      : element("pre", { className: "code", tabIndex: 0 }, element("code", {}, JSON.stringify(test, null, 2))),
    ...warnings.map(({ pointer, message }) => notice("warn", [`${pointer} ${message}`])),
  );
  form.lastElementChild.scrollIntoView({ block: "nearest" });
});

followType();

byId("erase-contact")?.addEventListener("call:done", (event) => {
  const tests = event.detail?.tests;
  if (!tests) return;
  event.preventDefault();
  const { agents, library } = event.target.dataset;
  const items = tests.map(({ name, agent }) => {
    const href = agent ? `${agents}/${encodeURIComponent(agent)}/tests` : library;
    const link = element("a", { href, target: "_blank" }, name);
    return element("li", {}, link, agent ? `, in the draft of ${agent}` : ", in the library");
  });
  const advice = "Contact erased. These tests still hold their data. Delete them to finish the erasure.";
  const remaining = element("div", { className: "card stack" }, notice("warn", [advice]), element("ul", {}, ...items));
  for (const part of document.querySelectorAll("#make-test, [data-open='make-test']")) part.remove();
  document.querySelector(".conversation").replaceWith(remaining);
});
