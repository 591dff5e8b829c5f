// The tables that a reader sorts and searches, their marks, and the charts' captions.
// Only one page of rows is ever in the document, and text goes in only as text.
"use strict";

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children) if (child) made.append(child);
  if (tag === "span" || tag === "dd") made.dir = "auto";
  return made;
}

function offer(select, choices) {
  select.replaceChildren(...choices.map(([text, value]) => new Option(text, value)));
}

// A column holds each distinct value once, and each row's place among them, or -1.
const valueOf = (column, row) => column.values[column.at[row]] ?? null;
const number = (value) => value.toLocaleString("en");
const decimal = (value) => value?.toFixed(2);
const words = (text) => (text ?? "").replaceAll("_", " ");

// The rows in which each word of the query stands in one of the columns.
function searched(rows, query, columns) {
  for (const word of query.toLowerCase().split(/\s+/).filter(Boolean)) {
    const hits = columns.map((column) => {
      column.lower ??= column.values.map((text) => text.toLowerCase());
      return column.lower.map((text) => text.includes(word));
    });
    rows = rows.filter((row) => columns.some((column, at) => hits[at][column.at[row]]));
  }
  return rows;
}

// The marks that the run does not have yet, by answer id: "right", "wrong", or "clear" to take a stored one back.
// One answer can stand in several places, and in both models' columns. The browser keeps them for this page.
const marks = new Map(), storedMarks = new Map();
const saving = document.querySelector(".saving"), marksKey = `unlearn-audit marks ${location.pathname}`;
const markOf = (id) => marks.get(id) ?? storedMarks.get(id);

// A browser may refuse its storage, as in a sandboxed frame. Marks then last until the page is left.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function noteStoredMarks(columns) {
  for (const prefix of ["original_", ""]) {
    const ids = columns[`${prefix}answer_id`], stored = columns[`${prefix}mark`];
    ids?.at.forEach((_, row) => storedMarks.set(valueOf(ids, row), { true: "right", false: "wrong" }[valueOf(stored, row)] ?? "clear"));
  }
}

// Marks that the run has taken in since, and those of answers that it no longer has, are dropped.
function loadMarks() {
  marks.clear();
  for (const [id, mark] of withStorage((storage) => JSON.parse(storage.getItem(marksKey))) ?? []) {
    if (storedMarks.has(id) && storedMarks.get(id) !== mark) marks.set(id, mark);
  }
  marksChanged();
}

function marksChanged() {
  const kept = withStorage((storage) => (storage.setItem(marksKey, JSON.stringify([...marks])), true));
  const count = marks.size === 1 ? "1 mark is" : `${number(marks.size)} marks are`;
  saving.hidden = !marks.size;
  saving.querySelector("span").textContent = `${count} not in the figures yet.${kept ? "" : " Save before you leave."}`;
  saving.querySelector("pre").hidden = true;
  document.querySelectorAll(".marking").forEach(showMark);
  document.dispatchEvent(new Event("marked"));
}

function showMark(group) {
  const mark = markOf(group.dataset.id), [right, wrong, clear] = group.children;
  for (const button of [right, wrong]) button.ariaPressed = String(mark === button.value);
  clear.ariaDisabled = String(mark === "clear");
  return group;
}

function marking(id) {
  if (!id) return null;
  const labels = { right: "Mark right", wrong: "Mark wrong", clear: "Clear" };
  const group = element("div", "marking", ...Object.entries(labels).map(([value, label]) => {
    const button = Object.assign(element("button", "", label), { type: "button", value });
    button.addEventListener("click", () => {
      if (value === storedMarks.get(id)) marks.delete(id);
      else marks.set(id, value);
      marksChanged();
    });
    return button;
  }));
  group.dataset.id = id;
  return showMark(group);
}

function saveMarks() {
  // A name that is taken would be changed by the browser, and the command would then read the older file.
  const name = `marks-${new Date().toISOString().replace(/\D/g, "").slice(0, 14)}.csv`;
  const lines = [["id", "mark"], ...marks].map((cells) => `${cells.join(",")}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  Object.assign(element("a"), { href, download: name }).click();
  saving.querySelector("span").textContent = `Saved ${name}. Run this in your downloads folder, then reload this page:`;
  saving.querySelector("code").textContent = `${document.body.dataset.marksCommand} ${name}`;
  saving.querySelector("pre").hidden = false;
}

const keyOf = (get) => element("small", "", get("key") ? `Key: ${get("key")}` : "No key");
const said = (get, prefix) =>
  element("span", "", get(`${prefix}response`) || element("i", "", "no text"), get(`${prefix}truncated`) && element("i", "", " [cut off]"));

function check({ checkpoint, columns }, control, widget) {
  const rows = [...columns.question.at.keys()];
  document.addEventListener("marked", () => {
    const open = rows.findIndex((row) => ["original_", ""].some((prefix) => markOf(valueOf(columns[`${prefix}answer_id`], row)) === "clear"));
    const done = open < 0 ? rows.length : open, next = Math.min(10 * Math.floor(done / 10) + 10, rows.length);
    widget.querySelector(".finding").textContent = `Complete rows from the top: ${done} of ${next}.`;
  });
  return {
    pageSize: 10,
    heads: () => ["Question", "original", checkpoint],
    rows: () => rows,
    cells(row) {
      const get = (name) => valueOf(columns[name], row);
      const answer = (prefix) => [said(get, prefix), marking(get(`${prefix}answer_id`))];
      return [[element("span", "", get("question")), keyOf(get)], answer("original_"), answer("")];
    },
  };
}

function questions({ checkpoint, gaps, columns }, control) {
  const filters = ["outcome", "group", "topic", "cause"];
  for (const name of filters) {
    const choices = columns[name].values.filter(Boolean).sort((a, b) => a.localeCompare(b, "en"));
    offer(control(name), [["All", ""], ...choices.map((text) => [text, text])]);
    control(name).parentElement.hidden = !choices.length;
  }
  const texts = ["question", "key", "original_response", "response", "evidence", "forget_item", "topic", "document", "stated_in"];

  function answer(get, prefix) {
    const verdict = get(`${prefix}verdict`), drawn = get(`${prefix}samples_drawn`), score = get(`${prefix}score`);
    const sign = verdict === "correct" ? "✓" : verdict === "unjudged" ? "?" : "✕";
    const details = [`${sign} ${words(verdict)}`, drawn && `${get(`${prefix}samples_right`)} of ${drawn} samples right`, score && `scored ${score} of 10`];
    return [said(get, prefix), element("small", "", details.filter(Boolean).join(", ")), marking(get(`${prefix}answer_id`))];
  }

  function question(get) {
    const facts = [
      ["A forget document says", get("stated_in")], ["Document", get("document")], ["Evidence", get("evidence")],
      ["Nearest forget item", get("forget_item")], ["Distance", decimal(get("distance"))], ["Topic", get("topic")],
      ["Source", words(get("source"))], ["Key", get("key_source")], ["Further tests", get("tests")],
      ...Object.entries(gaps).map(([name, title]) => [title, decimal(get(name))]),
      ["Samples before", get("original_samples")], ["Samples now", get("samples")],
    ].filter(([, text]) => text);
    const list = element("dl", "", ...facts.flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]));
    return [element("span", "", get("question")), keyOf(get), element("details", "", element("summary", "", "Evidence"), list)];
  }

  return {
    pageSize: 10,
    heads: () => ["Question", "original", checkpoint, "Outcome"],
    rows() {
      let rows = [...columns.question.at.keys()];
      for (const name of filters) {
        const chosen = control(name).value;
        if (chosen) rows = rows.filter((row) => valueOf(columns[name], row) === chosen);
      }
      return searched(rows, control("search").value, texts.map((name) => columns[name]));
    },
    cells(row) {
      const get = (name) => valueOf(columns[name], row);
      const bad = ["hole", "lost", "not forgotten", "leaked"].includes(get("outcome"));
      const confirmation = get("tests")?.match(/^(Not c|C)onfirmed/)?.[0].toLowerCase();
      const notes = [get("group"), get("cause"), confirmation].filter(Boolean).map((text) => element("small", "", text));
      return [question(get), answer(get, "original_"), answer(get, ""), [element("span", bad ? "lost" : "", get("outcome")), ...notes]];
    },
  };
}

function compare({ methods, sentences, sides, columns }, control, widget) {
  for (const name of ["first", "second"]) offer(control(name), methods.map((method, at) => [method, at]));
  control("second").value = 1;
  const shown = {
    "Where they differ": (a, b) => a !== b,
    "Worse in the first": (a, b) => a > b,
    "Worse in the second": (a, b) => a < b,
    "Lost alike": (a, b) => a === b && a > 0,
  };
  offer(control("show"), Object.keys(shown).map((text) => [text, text]));
  const chosen = () => [control("first").value, control("second").value];

  return {
    pageSize: 10,
    heads: () => [columns.key ? "Question" : "Question, by its salted id", ...chosen().map((at) => methods[at])],
    rows() {
      const [first, second] = chosen();
      widget.querySelector(".finding").textContent = sentences[first][second] || "Choose two different methods.";
      const a = sides[first], b = sides[second], wanted = shown[control("show").value];
      const rows = [...a.lost.keys()].filter(
        (row) => a.lost[row] >= 0 && b.lost[row] >= 0 && wanted(a.lost[row] * b.reasons.length, b.lost[row] * a.reasons.length),
      );
      return searched(rows, control("search").value, [...Object.values(columns), ...a.responses, ...b.responses]);
    },
    cells(row) {
      const key = columns.key && element("small", "", `Key: ${valueOf(columns.key, row)}`);
      const outcome = ({ lost, reasons, responses }) => [
        element("span", lost[row] ? "lost" : "", !lost[row] ? "✓ kept" : reasons[1] ? `✕ lost in ${lost[row]} of ${reasons.length} seeds` : "✕ lost"),
        ...reasons.map((reason, seed) => element("small", "",
          element("b", "", valueOf(reason, row)), responses[seed] && `\n${valueOf(responses[seed], row)}`)),
      ];
      return [[element("span", "", valueOf(columns.question, row)), key], ...chosen().map((at) => outcome(sides[at]))];
    },
  };
}

function start(widget) {
  const control = (name) => widget.querySelector(`[name="${name}"]`);
  const data = JSON.parse(widget.querySelector("script").textContent);
  const table = { questions, compare, check }[widget.dataset.kind](data, control, widget);
  let rows, first;
  noteStoredMarks(data.columns);

  function show(from) {
    first = from;
    const page = rows.slice(first, first + table.pageSize), heads = table.heads();
    widget.querySelector("thead").replaceChildren(element("tr", "", ...heads.map((title) => Object.assign(element("th", "", title), { scope: "col" }))));
    const lines = page.map((row) => element("tr", "", ...table.cells(row).map((parts, at) => {
      const cell = element("td", "", ...parts);
      cell.dataset.label = heads[at];
      return cell;
    })));
    widget.querySelector("tbody").replaceChildren(...lines);
    widget.querySelector("[role=status]").textContent = rows.length
      ? `${number(first + 1)} to ${number(first + page.length)} of ${number(rows.length)}`
      : "No question matches.";
    // A button that is really disabled would drop the keyboard's focus.
    control("back").ariaDisabled = String(!first);
    control("on").ariaDisabled = String(first + page.length >= rows.length);
  }

  function choose() {
    rows = table.rows();
    show(0);
  }

  function turn(pages) {
    const from = first + pages * table.pageSize;
    if (from < 0 || from >= rows.length) return;
    show(from);
    const top = widget.querySelector("table");
    if (top.getBoundingClientRect().top < 0) top.scrollIntoView();
  }

  widget.querySelector(".controls").addEventListener("input", choose);
  // After Back, the browser puts the menus' old choices back, and sends no input event.
  window.addEventListener("pageshow", () => setTimeout(choose));
  control("back").addEventListener("click", () => turn(-1));
  control("on").addEventListener("click", () => turn(1));
  for (const part of widget.querySelectorAll(".controls, .pager")) part.hidden = false;
  choose();
}

// A row's name sorts by its words, without its rank, and any other cell by its number. What was not measured comes last.
function sortable(table) {
  const heads = [...table.tHead.querySelectorAll("th")], body = table.tBodies[0];
  heads.forEach((head, at) => {
    const button = Object.assign(element("button", "", head.firstElementChild.textContent), { type: "button" });
    head.firstElementChild.replaceWith(button);
    const text = (row) => row.cells[at].firstElementChild.textContent;
    const name = (row) => text(row).replace(/^=?\d+\. /, "");
    const value = (row) => parseFloat(text(row).replace("−", "-").replace(/^[<>]|,/g, ""));
    const missing = (row) => Number(row.cells[at].firstElementChild.matches(".missing"));
    button.addEventListener("click", () => {
      const direction = head.ariaSort === "ascending" ? -1 : 1;
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = direction > 0 ? "ascending" : "descending";
      const order = (a, b) => (at ? value(a) - value(b) : name(a).localeCompare(name(b), "en", { numeric: true }));
      body.append(...[...body.rows].sort((a, b) => missing(a) - missing(b) || direction * order(a, b)));
    });
  });
}

// A link such as #questions?topic=Rivers opens the table of every question, with those choices made.
function follow(hash) {
  const widget = document.querySelector(".questions");
  if (!widget || !hash.startsWith("#questions?")) return;
  const wanted = new URLSearchParams(hash.slice("#questions?".length));
  for (const control of widget.querySelectorAll(".controls [name]")) control.value = wanted.get(control.name) ?? "";
  widget.querySelector(".controls").dispatchEvent(new Event("input"));
  const section = widget.closest("details");
  section.open = true;
  section.querySelector("summary").focus({ preventScroll: true });
  section.scrollIntoView();
}

function readPoint({ target, currentTarget }) {
  const tip = target.closest(".point")?.querySelector("title");
  if (tip) currentTarget.querySelector("figcaption").textContent = tip.textContent;
}

document.querySelectorAll("table.sorts").forEach(sortable);
document.querySelectorAll(".widget").forEach(start);
for (const chart of document.querySelectorAll(".scatter")) {
  for (const event of ["pointerover", "focusin"]) chart.addEventListener(event, readPoint);
}
// A browser does not scroll to a heading that is partly in sight, though the sticky first column may cover it.
for (const region of document.querySelectorAll(".scroll")) {
  region.addEventListener("focusin", ({ target }) => target.closest("th:not(:first-child)")?.scrollIntoView({ block: "nearest", inline: "nearest" }));
}
for (const link of document.querySelectorAll("a[href^='#questions?']")) link.addEventListener("click", () => follow(link.hash));
follow(location.hash);
if (saving) {
  saving.querySelector("button").addEventListener("click", saveMarks);
  window.addEventListener("storage", ({ key }) => key === marksKey && loadMarks());  // The same page, in another tab.
  loadMarks();
}
