// Giving a value: one class, several, or a number.
//
// A picker is `{ node, key }`. `key` takes a key press, and says whether it used it.

import { bar, button, h, show } from "./dom.js";
import { changeClass, job, reporting } from "./server.js";
import { chance, count, rounded } from "./words.js";

const KEYS = 9;
const FEW = 12;

const plain = (text) =>
  text
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .replace(/[\s_-]+/g, " ")
    .toLowerCase()
    .trim();

/** Names that start with the query come first, and those found by their description last. */
function matches(classes, query) {
  const words = plain(query).split(" ");
  const hasAll = (text) => words.every((word) => text.includes(word));
  const rank = ({ name, description }) => {
    const [own, wanted] = [plain(name), plain(query)];
    const tests = [own === wanted, own.startsWith(wanted), hasAll(own)];
    return [...tests, hasAll(`${own} ${plain(description)}`)].indexOf(true);
  };
  const ranked = classes.map((one) => [rank(one), one]).filter(([place]) => place >= 0);
  return ranked.sort((a, b) => a[0] - b[0]).map(([, one]) => one);
}

/** A few classes keep their keys, so the hands can learn them. Of many, the likeliest get one. */
function inOrder(classes, chances, chosen) {
  const isScale = classes.length <= FEW && classes.every(({ name }) => /^-?\d+$/.test(name));
  if (classes.length <= KEYS || isScale) return classes;
  const merit = ({ name, count: n }) =>
    1e9 * chosen.has(name) + (chances.size ? (chances.get(name) ?? 0) : n);
  return classes.toSorted((a, b) => merit(b) - merit(a));
}

function classPicker(about, submit) {
  const isSeveral = job.status.entry === "several";
  const chances = new Map(about.guess?.chances ?? []);
  const start = about.value ?? about.guess?.value ?? [];
  const first = new Set([start].flat());
  const chosen = new Set(isSeveral ? first : []);
  let ordered = inOrder(job.status.classes, chances, first);
  let [items, active, showsAll] = [[], -1, false];

  const list = h("div.choices", { role: "group", "aria-label": "Classes" });
  const done = button("", () => submit([...chosen]), { class: "primary" });
  const prompt = job.status.fixedClasses ? "Find a class" : "Find or add a class";
  const search = h("input", {
    type: "search",
    dir: "auto",
    maxlength: 200,
    autocomplete: "off",
    "aria-label": prompt,
    placeholder: ordered.length ? `${prompt}: just type` : "Type the name of a class",
    oninput: () => draw(true),
  });

  // On a scale, the key 5 must mean 5. Past 9, the number is typed.
  const areAll = (pattern) => ordered.length > 0 && ordered.every(({ name }) => pattern.test(name));
  const isLongScale = () => areAll(/^-?\d+$/) && !areAll(/^\d$/);

  function keyOf(name, place) {
    if (areAll(/^\d$/)) return name;
    return place < KEYS && !isLongScale() ? String(place + 1) : null;
  }

  function choose(name) {
    if (!isSeveral) return submit(name);
    if (!chosen.delete(name)) chosen.add(name);
    if (search.value && ordered.findIndex((one) => one.name === name) >= KEYS) {
      ordered = ordered.toSorted((a, b) => (b.name === name) - (a.name === name));
    }
    const place = [...list.children].indexOf(document.activeElement);
    clear();
    return list.children[place]?.focus();
  }

  function clear() {
    search.value = "";
    search.blur();
    draw(true);
  }

  const add = reporting(async () => {
    await changeClass({ action: "add", name: search.value });
    const added = job.status.classes.at(-1);
    ordered = [...ordered, added];
    choose(added.name);
  });

  function option({ name, description }, key) {
    const isOn = isSeveral ? chosen.has(name) : about.value === name;
    const isGuess = !isSeveral && about.guess?.value === name;
    const node = button(
      h("kbd", { class: key ? null : "none" }, key),
      (event) => {
        if (event.detail) node.blur(); // After a click, Enter must not press it again.
        choose(name);
      },
      {
        class: `choice${isGuess ? " guess" : ""}`,
        "aria-pressed": String(isOn),
        title: description || null,
      },
      h(
        "span.words",
        {},
        h("bdi.name", {}, name),
        description && h("span.quiet", { dir: "auto" }, description),
      ),
      isGuess && !search.value && h("kbd", {}, "Enter"),
      chances.has(name) &&
        h("span.chance", {}, chance(chances.get(name)), bar(0, chances.get(name))),
    );
    return { node, key, act: () => choose(name) };
  }

  function draw(isNew) {
    const query = search.value.trim();
    const shown = Math.max(
      ordered.length <= FEW ? FEW : KEYS,
      ...ordered.map((one, place) => (chosen.has(one.name) ? place + 1 : 0)),
    );
    const found = query ? matches(ordered, query) : ordered.slice(0, showsAll ? undefined : shown);
    items = found.map((one, place) => option(one, query ? null : keyOf(one.name, place)));
    // A slip of the finger must not make a class, so adding one takes a second key.
    // Nor must a new "urgent" be taken for "not urgent", where all the classes are in sight.
    const isMeant =
      found.length && (ordered.length > FEW || plain(found[0].name).startsWith(plain(query)));
    if (isNew) active = query && (isMeant || !ordered.length) ? 0 : -1;
    if (
      query &&
      !job.status.fixedClasses &&
      !found.some((one) => plain(one.name) === plain(query))
    ) {
      items.push({
        node: button(["Add the class “", h("bdi", {}, query), "”"], add, { class: "choice more" }),
        act: add,
      });
    } else if (!query && found.length < ordered.length) {
      const act = () => {
        showsAll = true;
        draw(false);
      };
      items.push({
        node: button(`Show all ${count(ordered.length, "class", "classes")}`, act, {
          class: "choice more",
        }),
        act,
      });
    }
    const hint =
      !items.length &&
      h(
        "p.quiet",
        {},
        query
          ? "No class matches."
          : "There are no classes yet. Name what this row is about, and press Enter.",
      );
    show(
      list,
      items.map((item) => item.node),
      hint,
    );
    items[active]?.node.classList.add("active");
    items[active]?.node.scrollIntoView({ block: "nearest" });
    show(
      done,
      chosen.size ? `Save ${count(chosen.size, "label")}` : "None of these",
      h("kbd", {}, "Enter"),
    );
  }

  function enter() {
    if (active >= 0) items[active].act();
    else if (search.value.trim()) {
      active = items.length - 1;
      draw(false);
    } else if (isSeveral) submit([...chosen]);
    else if (about.guess) submit(about.guess.value);
  }

  function onKey({ key: pressed, code, target }) {
    const isTyping = target === search;
    const digit = /^\d$/.test(pressed)
      ? pressed
      : !/\p{L}/u.test(pressed) && /^Digit(\d)$/.exec(code)?.[1];
    if (pressed === "Enter" && !target.matches("button, a")) enter();
    else if (pressed === "Escape" && (isTyping || active >= 0) && !target.closest("dialog"))
      clear();
    else if (/^Arrow(Down|Up)$/.test(pressed) && items.length && (isTyping || active >= 0)) {
      active = pressed === "ArrowDown" ? active + 1 : Math.max(active, 0) + items.length - 1;
      active %= items.length;
      draw(false);
    } else if (isTyping) return false;
    else if (pressed === "/") search.focus();
    else if (digit && !isLongScale()) items.find((item) => item.key === digit)?.act();
    else {
      // It then takes the letter.
      if (/^[\p{L}\d-]$/u.test(pressed) || pressed === "Process") search.focus();
      return false;
    }
    return true;
  }

  draw(true);
  return { node: h("div.picker", {}, search, list, isSeveral && done), key: onKey };
}

function numberPicker(about, submit) {
  const { guess } = about;
  const input = h("input.number", {
    inputmode: "decimal",
    autocomplete: "off",
    value: about.value,
  });
  const send = () => input.value.trim() && submit(input.value);
  const node = h(
    "div.picker",
    {},
    h("label.field", {}, h("span", {}, job.status.target), input),
    guess &&
      h(
        "p.quiet",
        {},
        `The guess is ${rounded(guess.value)}, likely ${rounded(guess.lower)} to ${rounded(guess.upper)}.`,
      ),
    button("Save", send, { class: "primary" }, h("kbd", {}, "Enter")),
  );
  const key = ({ key: pressed, target }) => {
    if (/^[\d.,-]$/.test(pressed) && target !== input) {
      input.focus();
      input.select();
    }
    if (pressed !== "Enter" || target.matches("button, a")) return false;
    send();
    return true;
  };
  return { node, key };
}

export function picker(about, submit) {
  return (job.status.entry === "number" ? numberPicker : classPicker)(about, submit);
}
