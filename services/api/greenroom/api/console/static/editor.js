// A form and its JSON, kept in step, and saved without overwriting anyone.

import { Refused, byId, confirmed, element, prose, toast } from "./console.js";
import { NotJson, merge, read, same, write } from "./exact_json.js";
import { Form } from "./fields.js";

export const faultsOf = (problem) => (problem.errors?.length ? problem.errors : [{ message: problem.detail }]);

/** Fills the page's notice of faults. `placeOf` gives what stands before each message. */
export function listFaults(title, faults, placeOf = ({ pointer }) => (pointer ? element("code", {}, pointer) : "")) {
  const items = faults.map((fault) => element("li", {}, placeOf(fault), " ", ...prose(fault.message)));
  byId("faults").replaceChildren(element("strong", {}, title), element("ul", { className: "findings" }, ...items));
  byId("faults").hidden = !faults.length;
}

/** Awaits the work. If it is refused, the reasons are listed under the title. */
export async function reporting(title, work) {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    listFaults(title, faultsOf(error.problem));
    byId("faults").focus();
  }
}

export class Editor {
  source = byId("source");
  /** Called with "form" or "json" before something in that view is shown. */
  bringUp = () => {};

  /**
   * `store.load()` gives what is saved, as {value, tag}. `store.save(value, base)` gives the same once it is saved,
   * or is refused with 412 where that is no longer `base`.
   */
  constructor(partsOf, store) {
    this.store = store;
    this.form = new Form(byId("fields"), partsOf, () => this.#setText(write(this.form.value)));
    this.gutter = this.source.previousElementSibling;
    this.source.oninput = () => this.#readText();
    this.source.onscroll = () => (this.gutter.scrollTop = this.source.scrollTop);
    byId("save")?.addEventListener("click", () => this.save());
    addEventListener("beforeunload", (event) => this.isEdited && event.preventDefault());
    addEventListener("keydown", (event) => {
      if (event.key !== "s" || !(event.ctrlKey || event.metaKey) || this.form.readOnly) return;
      event.preventDefault();
      this.save();
    });
  }

  /** `fresh` gives the value to begin with where nothing is saved yet. */
  open(fresh) {
    return reporting("This could not be opened", async () => {
      const base = await this.store.load();
      this.#begin(base, base.value ?? (await fresh()));
      if (byId("save")) byId("save").disabled = false;
    });
  }

  get isEdited() {
    return Boolean(this.base) && (this.source.value !== this.untouched || Boolean(this.form.unfinished));
  }

  #begin(base, value) {
    this.base = base;
    this.untouched = write(base.value ?? value);
    this.source.value = write(value);
    this.#readText();
  }

  #setText(text) {
    this.source.value = text;
    this.#drawState();
  }

  #drawState(faulty = new Set()) {
    const numbers = this.source.value.split("\n").map((_, at) => at + 1);
    const marked = [...faulty].map((number) => {
      const mark = element("mark", {}, number);
      mark.style.top = `calc(8px + ${number - 1}lh)`;
      return mark;
    });
    this.gutter.replaceChildren(`${numbers.join("\n")}\n\n`, ...marked);
    if (!this.form.readOnly) byId("edit-state").textContent = this.isEdited ? "Unsaved changes" : this.base?.value ? "Saved" : "";
  }

  /** While the text is not a JSON object the form is off, so that it cannot write over the text. */
  #readText() {
    try {
      const value = read(this.source.value);
      if (!(value instanceof Map)) throw new NotJson("Expected an object.", 0);
      this.form.show(value);
      this.form.root.disabled = false;
      this.showFaults("", []);
    } catch (error) {
      if (!(error instanceof NotJson)) throw error;
      this.form.root.disabled = true;
      this.showFaults("This is not valid JSON", [{ offset: error.offset, message: error.message }]);
    }
  }

  /** The value as edited, or nothing, with the reason in view. */
  current() {
    if (this.form.root.disabled) return void byId("faults").focus();
    if (this.form.unfinished) this.bringUp("form");
    return this.form.isFinished() ? read(this.source.value) : undefined;
  }

  /** Gives the line of a fault, or of the nearest value above one that is missing. */
  #lineFinder() {
    const text = this.source.value;
    let places;
    return ({ pointer, offset }) => {
      if (offset === undefined) {
        if (!places) read(text, (places = new Map()));
        while (pointer && !places.has(pointer)) pointer = pointer.replace(/\/?[^/]*$/, "");
        offset = places.get(pointer);
      }
      return text.slice(0, offset).split("\n").length;
    };
  }

  #goToLine(number) {
    this.bringUp("json");
    const lines = this.source.value.split("\n", number);
    const end = lines.join("\n").length;
    this.source.focus();
    this.source.setSelectionRange(end - lines.at(-1).trimStart().length, end);
    this.source.scrollTo(0, (number - 4) * parseFloat(getComputedStyle(this.source).lineHeight));
  }

  goTo(pointer) {
    if (this.current()) this.#goToLine(this.#lineFinder()({ pointer }));
  }

  showFaults(title, faults) {
    for (const shown of this.form.root.querySelectorAll("[data-told]")) shown.remove();
    for (const control of this.form.root.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
    const [lineOf, lines] = [this.#lineFinder(), new Set()];
    listFaults(title, faults, (fault) => {
      if (fault.pointer === undefined && fault.offset === undefined) return "";
      const number = lineOf(fault);
      lines.add(number);
      const label = fault.pointer ? `Line ${number}, ${fault.pointer}` : `Line ${number}`;
      return element("button", { className: "place", onclick: () => this.#goToLine(number) }, label);
    });
    for (const [at, { pointer, message }] of faults.entries()) {
      const near = pointer && this.form.nearest(pointer);
      if (!near) continue;
      const told = element("div", { className: "fault", id: `told-${at}` }, ...prose(message));
      told.dataset.told = "";
      this.form.reveal(near).append(told);
      const control = near.matches(".field") && near.querySelector("input, textarea, select");
      if (control) Object.assign(control, { ariaInvalid: "true" }).setAttribute("aria-describedby", told.id);
    }
    this.#drawState(lines);
  }

  /** True once it is saved. */
  async save() {
    const [value, sent] = [this.base && !this.saving && this.current(), this.source.value];
    if (!value) return false;
    this.saving = true;
    try {
      const saved = await this.store.save(value, this.base);
      // What was typed while the save was under way stays, as unsaved.
      if (this.source.value === sent && !this.form.unfinished && !same(value, saved.value)) this.#begin(saved, saved.value);
      else Object.assign(this, { base: saved, untouched: sent });
      byId("conflict").hidden = true;
      if (!this.form.root.disabled) this.showFaults("", []);
      return true;
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      if (error.problem.status === 412) await reporting("Not saved", () => this.#showConflict());
      else if (!this.form.root.disabled) {
        this.showFaults("Not saved", faultsOf(error.problem));
        byId("faults").focus();
      }
      return false;
    } finally {
      this.saving = false;
    }
  }

  async #showConflict() {
    const theirs = await this.store.load();
    const [clashes, notice] = [[], byId("conflict")];
    const combined = (value) => (theirs.value ? merge(this.base.value, value, theirs.value, clashes) : value);
    combined(this.form.value);
    const settle = (value) => {
      this.#begin(theirs, value);
      if (!theirs.value) this.untouched = "";
      notice.hidden = true;
      byId("save").focus();
    };
    const combine = () => {
      const mine = this.current();
      if (!mine) return;
      settle(combined(mine));
      toast("Look it over, then save.");
    };
    const discard = async () => (await confirmed("Discard your unsaved edits?", "Discard", true)) && settle(theirs.value);
    const shown = clashes.map(({ pointer, theirs: value }) =>
      element("div", {}, "Their ", element("code", {}, pointer), element("pre", { className: "code", tabIndex: 0 }, write(value) ?? "Removed")),
    );
    const said = !theirs.value ? "They deleted or renamed it." : clashes.length ? "Their version of what follows differs from yours." : "Their changes and yours are in different places.";
    const keep = !theirs.value ? "Keep mine as new" : clashes.length ? "Combine, keeping mine where we differ" : "Combine both";
    notice.replaceChildren(
      element("strong", {}, "Not saved: someone else saved first"),
      element("div", { className: "stack tight" }, element("p", {}, `Your edits are still here. ${said}`), ...shown,
        element("div", { className: "row" }, element("button", { onclick: combine }, keep), theirs.value ? element("button", { onclick: discard }, "Discard mine") : "")),
    );
    notice.hidden = false;
    notice.focus();
  }
}
