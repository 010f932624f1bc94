// The reader's choice is in the page's address, so Back, Forward, reloading and links all keep it.
// `task` chooses the gains, `sweep` the plots, `score` the close-up, and `at` the section in view.

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const address = () => new URLSearchParams(location.hash.slice(1));
const closeUps = new Map(all("template").map((template) => [template.dataset.score, template]));
const defaults = {
  task: byId("task").value,
  sweep: byId("sweep")?.value,
  score: (all("#row [data-best]")[0] ?? byId("row")).value,
};

// Sets a menu to the value in the address, or to its default if the report has no such value.
function select(menu, key) {
  menu.value = address().get(key);
  if (menu.selectedIndex < 0) menu.value = defaults[key];
  return menu.value;
}

function show() {
  const task = select(byId("task"), "task"), score = select(byId("row"), "score"), stage = byId("stage");
  for (const card of all("#gains > .card")) card.hidden = card.dataset.task !== task;
  for (const cards of all("[data-sweep]")) cards.hidden = cards.dataset.sweep !== select(byId("sweep"), "sweep");
  if (stage.dataset.score !== score) {
    stage.dataset.score = score;
    stage.replaceChildren(closeUps.get(score).content.cloneNode(true));
    stage.querySelectorAll(".features").forEach(drawFeatures);
  }
  fitTables();
}

function go(choice) {
  const next = new URLSearchParams({ ...Object.fromEntries(address()), ...choice });
  if (`${next}` !== `${address()}`) history.pushState(null, "", `#${next}`);
  show();
}

function goToSection(choice) {
  go(choice);
  byId(choice.at).querySelector("h2").focus({ preventScroll: true });
  byId(choice.at).scrollIntoView();
}

function openScore({ task, score }) {
  goToSection(closeUps.has(score) ? { task, score, at: "close-up" } : { task, at: "gains" }); // an average has no close-up
}

// Escape returns to the leaderboard, to the score that was open.
function leave(event) {
  const section = event.target.closest("#close-up, #gains")?.id ?? address().get("at");
  const [key, menu] = { "close-up": ["score", "row"], gains: ["task", "task"] }[section] ?? [];
  if (event.key !== "Escape" || !key) return;
  go({ at: "leaderboard" });
  const scores = all(".board tbody button").filter((button) => button.dataset[key] === byId(menu).value);
  focusScore(scores.find((button) => button.tabIndex === 0) ?? scores[0]);
}

for (const button of all(".board tbody button"))
  button.addEventListener("click", () => {
    focusScore(button);
    openScore(button.dataset);
  });
for (const link of all("nav a"))
  link.addEventListener("click", (event) => {
    event.preventDefault();
    goToSection({ at: link.hash.slice(1) });
  });
byId("task").addEventListener("change", ({ target }) => go({ task: target.value, at: "gains" }));
byId("sweep")?.addEventListener("change", ({ target }) => go({ sweep: target.value, at: "sweeps" }));
byId("row").addEventListener("change", ({ target }) => go({ score: target.value, at: "close-up" }));
addEventListener("keydown", leave);
addEventListener("popstate", show);
show();
byId(address().get("at"))?.scrollIntoView();
