// The dialog that makes a test from a conversation.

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
