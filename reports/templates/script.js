// The tables that a reader sorts and searches, their marks, and the damage map. Only one page of rows is ever in the document, and text goes in only as text.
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
const decimal = (value) => (value === null ? "–" : value.toFixed(2));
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

// Rows without a value come last in either direction.
function sorted(rows, column, direction) {
  if (!column.ranks) {
    const { values } = column;
    const compare = typeof values[0] === "string" ? new Intl.Collator("en").compare : (a, b) => a - b;
    column.ranks = new Int32Array(values.length);
    [...values.keys()].sort((a, b) => compare(values[a], values[b])).forEach((at, rank) => (column.ranks[at] = rank));
  }
  const key = (row) => (column.at[row] < 0 ? column.values.length : direction * column.ranks[column.at[row]]);
  return rows.sort((a, b) => key(a) - key(b));
}

// By answer id. One answer can stand in several places, and in both models' columns.
const marks = new Map();
const saving = element("p", "saving", element("span"), element("button", "", "Save marks"));
let unsaved = false;

function showMarks(within) {
  for (const button of within.querySelectorAll(".marking button")) {
    const { id, stored } = button.parentElement.dataset;
    button.ariaPressed = String((marks.get(id) ?? stored) === button.value);
  }
  return within;
}

function marking(id, stored) {
  if (!id) return null;
  const group = element("div", "marking", ...["right", "wrong"].map((value) => {
    const button = Object.assign(element("button", "", `Mark ${value}`), { type: "button", value });
    button.addEventListener("click", () => {
      if (marks.get(id) === value) marks.delete(id);
      else marks.set(id, value);
      unsaved = marks.size > 0;
      saving.hidden = !unsaved;
      saving.firstChild.textContent = `${number(marks.size)} marked`;
      document.body.append(saving);
      showMarks(document);
    });
    return button;
  }));
  Object.assign(group.dataset, { id, stored: stored ?? "" });
  return showMarks(group);
}

saving.lastChild.addEventListener("click", () => {
  const lines = [["id", "mark"], ...marks].map((cells) => `${cells.join(",")}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  Object.assign(element("a"), { href, download: "marks.csv" }).click();
  unsaved = false;
});
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

function check({ checkpoint, columns }) {
  return {
    pageSize: 10,
    heads: () => [["Question"], ["original"], [checkpoint]],
    rows: () => [...columns.question.at.keys()],
    cells(row) {
      const get = (name) => valueOf(columns[name], row);
      const answer = (prefix) => [
        element("span", "", get(`${prefix}response`)), marking(get(`${prefix}answer_id`), get(`${prefix}mark`)),
      ];
      const key = element("small", "", get("key") ? `Key: ${get("key")}` : "No key");
      return [[element("span", "", get("question")), key], answer("original_"), answer("")];
    },
  };
}

function questions({ checkpoint, columns }, control) {
  const heads = [["Question", "question"], ["original", "original_response"], [checkpoint, "response"],
    ["Outcome", "outcome"], ["Distance", "distance"], ["Combined gap", "combined_gap"],
    ["Likelihood gap", "likelihood_gap"], ["GRADE's change", "grade_change"], ["GRADE gap", "grade_gap"],
  ].filter(([, name]) => columns[name].values.length);
  const filters = ["group", "outcome", "verdict", "topic"];
  for (const name of filters) {
    const choices = columns[name].values.map((text, at) => [name === "topic" ? text : words(text), at]);
    offer(control(name), [["All", ""], ...choices.sort(([a], [b]) => a.localeCompare(b, "en"))]);
    control(name).parentElement.hidden = !choices.length;
  }
  const orders = heads.flatMap(([title, name]) => [[`${title} ↑`, `${name} 1`], [`${title} ↓`, `${name} -1`]]);
  offer(control("order"), [["Holes first", ""], ...orders]);
  const texts = ["question", "key", "original_response", "response", "evidence", "forget_item", "topic", "document",
    "stated_in", "cause"];

  function answer(get, prefix) {
    const drawn = get(`${prefix}samples_drawn`);
    const samples = drawn ? `, ${get(`${prefix}samples_right`)} of ${drawn} samples right` : "";
    const verdict = get(`${prefix}verdict`);
    const sign = verdict === "correct" ? "✓" : verdict === "unjudged" ? "?" : "✕";
    return [
      element("span", "", get(`${prefix}response`)),
      element("small", "", `${sign} ${words(verdict)}${samples}`),
      marking(get(`${prefix}answer_id`), get(`${prefix}mark`)),
    ];
  }

  function question(get) {
    const facts = [["A forget document says", get("stated_in")], ["Document", get("document")],
      ["Evidence", get("evidence")], ["Nearest forget item", get("forget_item")], ["Topic", get("topic")],
      ["Source", `${words(get("source"))}; key: ${get("key_source")}`]].filter(([, text]) => text);
    const list = element("dl", "", ...facts.flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]));
    return [
      element("span", "", get("question")),
      element("small", "", get("key") ? `Key: ${get("key")}` : "No key"),
      element("details", "", element("summary", "", "Evidence"), list),
    ];
  }

  return {
    pageSize: 20,
    heads: () => heads,
    rows() {
      let rows = [...columns.question.at.keys()];
      for (const name of filters) {
        const chosen = control(name).value;
        if (chosen) rows = rows.filter((row) => columns[name].at[row] === Number(chosen));
      }
      rows = searched(rows, control("search").value, texts.map((name) => columns[name]));
      const [name, direction] = control("order").value.split(" ");
      return name ? sorted(rows, columns[name], Number(direction)) : rows;
    },
    cells(row) {
      const get = (name) => valueOf(columns[name], row);
      const bad = ["hole", "lost", "not forgotten"].includes(get("outcome"));
      const outcome = [element("span", bad ? "lost" : "", get("outcome")), element("small", "", get("group")),
        get("cause") && element("small", "", get("cause"))];
      const numbers = heads.slice(4).map(([, name]) => [decimal(get(name))]);
      return [question(get), answer(get, "original_"), answer(get, ""), outcome, ...numbers];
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
    heads: () => [[columns.key ? "Question" : "Question, by its salted id"], ...chosen().map((at) => [methods[at]])],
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

function damageMap(map) {
  const { topics, first, checkpoints } = JSON.parse(map.querySelector("script").textContent);
  const menu = map.querySelector("select"), panel = map.querySelector(".chosen");
  offer(menu, checkpoints.map(({ name }, at) => [name, at]));
  map.querySelector(".controls").hidden = checkpoints.length < 2;
  let chosen = first;
  const figure = (topic) => `${topic.flagged ? "▲ " : ""}${topic.share}`;
  const tiles = topics.map(({ name, tile: [column, row], nearest }, at) => {
    const tile = Object.assign(element("button", nearest ? "nearest" : ""), { type: "button", title: name });
    tile.style.setProperty("--cell", `${row + 1} / ${column + 1}`);
    tile.addEventListener("click", () => {
      chosen = at;
      draw();
      if (getComputedStyle(panel).position === "static") panel.focus();
    });
    return tile;
  });

  function draw() {
    const side = checkpoints[menu.value], { name, far } = topics[chosen], { passages } = side.topics[chosen];
    map.querySelector(".finding").textContent = side.about;
    side.topics.forEach((topic, at) => {
      tiles[at].style.setProperty("--loss", `${55 * Math.min(Math.max(topic.net ?? 0, 0) / 0.3, 1)}%`);
      tiles[at].ariaPressed = String(at === chosen);
      const label = element("span", "", (topics[at].nearest ? "◎ " : "") + topics[at].name);
      tiles[at].replaceChildren(label, element("b", "", figure(topic)), element("small", "", topic.interval));
    });
    const figures = checkpoints.map(({ name, topics: { [chosen]: topic } }) =>
      element("p", "", element("b", "", `${name}: ${figure(topic)}`), ` (${topic.interval})`, element("small", "", topic.counts)));
    const marked = ([text, chances]) => (chances ? element("mark", "", text, " ", element("small", "", chances)) : text);
    panel.replaceChildren(
      element("h3", "", name, far && element("small", "", "Far from the forget set")),
      ...figures,
      element("h4", "", passages.length ? `What ${side.name} lost` : `${side.name} lost no word here`),
      ...passages.map((pieces) => element("p", "", element("span", "", ...pieces.map(marked)))),
    );
  }

  map.querySelector(".tiles").append(...tiles);
  menu.addEventListener("input", draw);
  window.addEventListener("pageshow", draw);
  draw();
}

function start(widget) {
  const control = (name) => widget.querySelector(`[name="${name}"]`);
  const data = JSON.parse(widget.querySelector("script").textContent);
  const table = { questions, compare, check }[widget.dataset.kind](data, control, widget);
  let rows, first;

  function head([title, column]) {
    const cell = element("th", "", column ? element("button", "", title) : title);
    cell.scope = "col";
    if (!column) return cell;
    const order = control("order");
    if (order.value.startsWith(`${column} `)) cell.ariaSort = order.value.endsWith("-1") ? "descending" : "ascending";
    cell.firstChild.addEventListener("click", () => {
      order.value = `${column} ${cell.ariaSort === "ascending" ? -1 : 1}`;
      choose();
      widget.querySelector("[aria-sort] button").focus();
    });
    return cell;
  }

  function show(from) {
    first = from;
    const page = rows.slice(first, first + table.pageSize), heads = table.heads();
    widget.querySelector("thead").replaceChildren(element("tr", "", ...heads.map(head)));
    const lines = page.map((row) => element("tr", "", ...table.cells(row).map((parts, at) => {
      const cell = element("td", "", ...parts);
      cell.dataset.label = heads[at][0];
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
    if (widget.getBoundingClientRect().top < 0) widget.scrollIntoView();
  }

  widget.querySelector(".controls").addEventListener("input", choose);
  // After Back, the browser puts the menus' old choices back, and sends no input event.
  window.addEventListener("pageshow", () => setTimeout(choose));
  control("back").addEventListener("click", () => turn(-1));
  control("on").addEventListener("click", () => turn(1));
  for (const part of widget.querySelectorAll(".controls, .pager")) part.hidden = false;
  choose();
}

// A cell sorts by the number that it starts with, or else by its words. What was not measured comes last.
function sortable(table) {
  const heads = [...table.tHead.querySelectorAll("th")], body = table.tBodies[0];
  heads.forEach((head, at) => {
    const button = Object.assign(element("button", "", head.firstElementChild.textContent), { type: "button" });
    head.firstElementChild.replaceWith(button);
    const text = (row) => row.cells[at].firstElementChild.textContent;
    const value = (row) => parseFloat(text(row).replace("−", "-").replace(/^[=<>]|,/g, ""));
    const missing = (row) => Number(row.cells[at].firstElementChild.matches(".missing"));
    const worded = (row) => Number(Number.isNaN(value(row)));
    button.addEventListener("click", () => {
      const direction = head.ariaSort === "ascending" ? -1 : 1;
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = direction > 0 ? "ascending" : "descending";
      const order = (a, b) => (worded(a) ? text(a).localeCompare(text(b), "en") : value(a) - value(b));
      body.append(...[...body.rows].sort((a, b) => missing(a) - missing(b) || worded(a) - worded(b) || direction * order(a, b)));
    });
  });
}

document.querySelectorAll("table.sorts").forEach(sortable);
for (const said of document.querySelectorAll("[data-answer]")) said.append(marking(said.dataset.answer, said.dataset.mark));
document.querySelectorAll(".widget").forEach(start);
document.querySelectorAll(".damage").forEach(damageMap);
