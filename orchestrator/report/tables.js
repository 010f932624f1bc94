// Sorts tables, fits them to the screen or to paper, and moves between scores with the keyboard.

const MOST_PRINTED_COLUMNS = { board: 8, gains: 11, other: 8 }; // that fit across A4
let printing = false;

// Figures sort from the largest, and names from A. A second press reverses. Empty cells go last.
function sort(heading) {
  const text = heading.matches(".text"), before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : text;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const key = (row) => {
    const cell = row.cells[heading.cellIndex];
    return text ? cell.textContent : parseFloat(cell.dataset.value ?? cell.textContent.replaceAll(",", ""));
  };
  const order = (a, b) =>
    Number.isNaN(a) - Number.isNaN(b) ||
    (ascending ? 1 : -1) * (text ? a.localeCompare(b, "en", { numeric: true }) : a - b || 0);
  for (const body of heading.closest("table").tBodies) // each group of rivals stays together
    body.append(...[...body.querySelectorAll("tr:not(.group)")].sort((a, b) => order(key(a), key(b))));
}

// No figure may be cut off without a sign. A table that is too wide is stacked. Only a leaderboard
// on a screen scrolls instead, so that its columns can be compared, and then its edge fades.
function fitTables() {
  for (const frame of document.querySelectorAll(".scroll")) {
    const table = frame.querySelector("table"), headings = [...table.tHead.rows[0].cells];
    const kind = ["board", "gains", "confusion"].find((name) => table.classList.contains(name)) ?? "other";
    const overflows = () => frame.scrollWidth > frame.clientWidth;
    frame.classList.remove("stacked", "fits");
    const stacked = printing
      ? headings.length > MOST_PRINTED_COLUMNS[kind]
      : overflows() && (kind === "gains" || kind === "other");
    if (stacked)
      for (const cell of table.querySelectorAll("tbody td")) cell.dataset.label = headings[cell.cellIndex].textContent;
    frame.classList.toggle("stacked", stacked);
    frame.classList.toggle("fits", printing || !overflows());
    frame.style.setProperty("--heading-height", `${table.tHead.offsetHeight}px`);
    markHiddenColumns(frame);
  }
}

function markHiddenColumns(frame) {
  const hidden = frame.scrollWidth - frame.clientWidth - frame.scrollLeft;
  frame.classList.toggle("more", hidden > 1 && !frame.matches(".fits"));
}

// A leaderboard is one stop for the Tab key. Arrow keys move within it.
function move(event) {
  const [down, across] = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key] ?? [];
  let cell = event.target.closest("td");
  if (down === undefined || !cell || event.altKey || event.ctrlKey || event.metaKey) return; // those are the browser's
  event.preventDefault();
  const rows = [...event.currentTarget.querySelectorAll("tbody tr:not(.group)")];
  do cell = rows[rows.indexOf(cell.parentElement) + down]?.cells[cell.cellIndex + across];
  while (cell && !cell.querySelector("button"));
  if (cell) focusScore(cell.querySelector("button"));
}

function focusScore(button) {
  for (const other of button.closest("table").querySelectorAll("tbody [tabindex='0']")) other.tabIndex = -1;
  Object.assign(button, { tabIndex: 0 }).focus();
}

for (const board of document.querySelectorAll(".board")) {
  board.querySelectorAll("tbody button").forEach((button, index) => (button.tabIndex = index ? -1 : 0));
  board.addEventListener("keydown", move);
  // The browser takes a score for visible while the sticky heading or column covers it.
  board.addEventListener("focusin", ({ target }) => {
    if (target.matches("tbody :focus-visible")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}
for (const button of document.querySelectorAll(".sortable thead button"))
  button.addEventListener("click", () => sort(button.parentElement));
addEventListener("scroll", ({ target }) => target.matches?.(".scroll") && markHiddenColumns(target), true);
addEventListener("resize", fitTables);
for (const moment of ["beforeprint", "afterprint"])
  addEventListener(moment, () => {
    printing = moment === "beforeprint";
    fitTables();
  });
