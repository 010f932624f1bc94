const byId = (id) => document.getElementById(id);
const features = JSON.parse(byId("features").textContent);
const maps = new Map(); // each trial's finished t-SNE

// Figures sort largest first and names from A; a second press reverses. Gaps always go last.
function sort(heading) {
  const body = heading.closest("table").tBodies[0];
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
  body.append(...[...body.rows].sort((a, b) => order(key(a), key(b))));
}

function showTask() {
  for (const option of byId("task").options) byId(option.value).hidden = !option.selected;
}

function showRow() {
  byId("stage").replaceChildren(byId(byId("row").value).content.cloneNode(true));
  for (const svg of byId("stage").querySelectorAll(".map")) drawMap(svg);
}

function choose(row) {
  byId("task").value = document.querySelector(`.gains [data-row="${row}"]`).closest(".card").id;
  showTask();
  const hasCloseUp = byId(row) !== null; // an average has none
  if (hasCloseUp) {
    byId("row").value = row;
    showRow();
  }
  const section = byId(hasCloseUp ? "close-up" : "gains");
  section.querySelector("h2").focus({ preventScroll: true });
  section.scrollIntoView();
}

async function drawMap(svg) {
  const trial = svg.dataset.trial, { points, labels, sources } = features[trial];
  if (!maps.has(trial)) {
    svg.setAttribute("aria-busy", "true");
    const bytes = Int8Array.from(atob(points), (character) => character.charCodeAt(0));
    let map, rested = 0;
    await new Promise(setTimeout);
    for (map of tsne(bytes, labels.length))
      if (performance.now() - rested > 30) { // so that the page stays usable meanwhile
        await new Promise(setTimeout);
        if (!svg.isConnected) return;
        rested = performance.now();
      }
    maps.set(trial, map);
  }
  const [x, y] = [0, 1].map((axis) => {
    const values = maps.get(trial).filter((_, k) => k % 2 === axis);
    const low = Math.min(...values), span = Math.max(...values) - low || 1;
    return values.map((value) => 8 + (224 * (value - low)) / span);
  });
  labels.forEach((label, index) => {
    const dot = svg.appendChild(document.createElementNS(svg.namespaceURI, "circle"));
    dot.setAttribute("cx", x[index]);
    dot.setAttribute("cy", y[index]);
    dot.setAttribute("r", 1.8);
    dot.setAttribute("class", index < sources ? "series-0" : "series-1 ring");
    dot.style.setProperty("--class", label < 0 ? "grey" : `oklch(62% 0.17 ${label * 137.5})`);
  });
  svg.setAttribute("aria-busy", "false");
}

// A leaderboard is one stop for the Tab key; arrows move within it.
function move(event) {
  const [down, across] = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key] ?? [];
  let cell = event.target.closest("td");
  if (down === undefined || !cell) return;
  event.preventDefault();
  const rows = event.currentTarget.rows;
  do cell = rows[cell.parentElement.sectionRowIndex + down]?.cells[cell.cellIndex + across];
  while (cell && !cell.querySelector("button"));
  if (!cell) return;
  event.target.tabIndex = -1;
  Object.assign(cell.querySelector("button"), { tabIndex: 0 }).focus();
}

for (const body of document.querySelectorAll(".board tbody")) {
  body.querySelectorAll("button").forEach((button, index) => {
    button.tabIndex = index ? -1 : 0;
    button.addEventListener("click", () => choose(button.dataset.row));
  });
  body.addEventListener("keydown", move);
}
for (const button of document.querySelectorAll(".sortable thead button"))
  button.addEventListener("click", () => sort(button.parentElement));
byId("task").addEventListener("change", showTask);
byId("row").addEventListener("change", showRow);
byId("row").value = (byId("row").querySelector("[data-lead]") ?? byId("row")).value;
showTask();
showRow();
