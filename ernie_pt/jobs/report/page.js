// The grid of charts and its controls. The tables come as HTML, and here they learn to follow the runs shown.

const byId = (id) => document.getElementById(id);
const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const { runs, judged, titles } = JSON.parse(byId("data").textContent);

const LAYER_LOSS = "loss in layer stages", isLayerStage = (name) => /^layer_\d+$/.test(name);
const MAIN_TITLES = new Map([
  ...judged.map((metric) => [metric, titles[metric] ?? metric]),
  ["eval_mlm_accuracy", "Held-out accuracy"],
  ["eval_accuracy", "Held-out accuracy"],
  ["loss", "Loss"],
  [LAYER_LOSS, "Loss in layer stages"],
  ["lr", "Learning rate"],
  ["grad_norm", "Gradient norm"],
]);
const TITLES = new Map([...MAIN_TITLES, ...Object.entries(titles), ["tokens_per_s", "Speed"]]);

function prepare(run, index) {
  run.colour = `var(--run${run.colour})`;
  run.isStaged = run.stages.length > 1 || run.stages.some((stage) => isLayerStage(stage.name));
  run.row = document.querySelector(`#runs [data-run="${index}"]`);
  run.box = element("input", { type: "checkbox", checked: "" });
  run.row.querySelector("label").prepend(run.box);
}

function nameOf(run) {
  return element("span", { class: "name" }, run.row.querySelector("svg").cloneNode(true), element("span", {}, run.name));
}

/** A layer stage's loss is on another scale, so it has a chart of its own. A steady yardstick needs none. */
function linesByMetric() {
  const found = new Map();
  for (const run of runs) {
    const yardsticks = Object.values(run.references);
    for (const { stage, x, curves } of run.pieces) {
      for (const curve of curves) {
        const drawn = yardsticks.find(({ metric }) => metric === curve.name);
        if (drawn && curve.y.every((y) => Math.abs(y - drawn.value) <= 1e-3 * Math.abs(y))) continue;
        const metric = curve.name === "loss" && isLayerStage(stage) ? LAYER_LOSS : curve.name;
        found.set(metric, [...(found.get(metric) ?? []), { run, stage, x, ...curve }]);
      }
    }
  }
  if (!found.get("skipped_steps")?.some((line) => line.last)) found.delete("skipped_steps");
  return found;
}

function addCharts() {
  const lines = linesByMetric();
  const metrics = [...new Set([...TITLES.keys(), ...lines.keys()])].filter((name) => lines.has(name));
  return metrics.map((metric) => {
    const chart = new Chart(metric, TITLES.get(metric) ?? metric, lines.get(metric), TITLES.has(metric));
    byId(MAIN_TITLES.has(metric) ? "main" : metric.startsWith("eval_") ? "held-out" : "training").append(chart.figure);
    return chart;
  });
}

function markWinners() {
  const cells = all("#runs [data-rank]"), shown = cells.filter((cell) => !cell.closest(".off"));
  for (const cell of cells) {
    const rivals = shown.filter((each) => each.cellIndex === cell.cellIndex && each.dataset.test === cell.dataset.test);
    const leads = rivals.includes(cell) && rivals.every((each) => +each.dataset.rank >= +cell.dataset.rank);
    cell.classList.toggle("wins", leads && rivals.length > 1);
  }
}

function followShownRuns(shown) {
  for (const run of runs) run.row.classList.toggle("off", !shown.includes(run));
  markWinners();
  for (const cell of all("details [data-run]")) cell.hidden = !shown.includes(runs[cell.dataset.run]);
  for (const [id, differs] of [["differences", true], ["options", false]]) {
    const rows = all("tbody tr", byId(id));
    for (const row of rows) {
      const cells = all("[data-group]:not([hidden])", row);
      row.hidden = differs ? new Set(cells.map((cell) => cell.dataset.group)).size < 2 : cells.every((cell) => cell.matches(".lacking"));
    }
    byId(id).closest("details").hidden = rows.every((row) => row.hidden);
  }
  for (const chart of page.charts) chart.figure.hidden = !chart.lines.some((line) => shown.includes(line.run));
  for (const section of all("section")) section.hidden = all("figure", section).every((figure) => figure.hidden);
}

function draw() {
  const { axis, log, smoothing } = byId("controls").elements, shown = runs.filter((run) => run.box.checked);
  const [from, to] = page.zoom ?? [0, Math.max(0, ...shown.map((run) => run.end[axis.value])) || 1];
  page.view = { axis: axis.value, from, to, log: log.checked, smoothing: Number(smoothing.value), runs: shown };
  cursor.clear();
  followShownRuns(shown);
  const widths = page.charts.map((chart) => chart.svg.getBoundingClientRect().width); // one layout for all
  page.charts.forEach((chart, index) => (chart.figure.hidden ? chart.svg.replaceChildren() : chart.draw(page.view, widths[index])));
  byId("unzoom").hidden = !page.zoom;
}

function setZoom(range) {
  page.zoom = range;
  draw();
}

runs.forEach(prepare);
byId("no-charts").remove();
byId("controls").hidden = false;
const page = { charts: addCharts(), view: null, zoom: null, nameOf, setZoom };
const cursor = new Cursor(page, byId("tip"));
document.addEventListener("input", (event) => setZoom(event.target.name === "axis" ? null : page.zoom));
byId("unzoom").onclick = () => setZoom(null);
addEventListener("resize", draw);
addEventListener("pageshow", draw); // after a reload has put the controls back
draw();
