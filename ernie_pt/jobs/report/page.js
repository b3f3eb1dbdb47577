// The tables, the grid of charts, and the controls and pointer that all charts share.

const TITLES = new Map([
  ["loss", "Loss"],
  ["eval_mlm_loss", "Held-out loss"],
  ["eval_loss", "Held-out loss"],
  ["eval_score", "Held-out score"],
  ["eval_mlm_accuracy", "Held-out accuracy"],
  ["eval_accuracy", "Held-out accuracy"],
  ["lr", "Learning rate"],
  ["grad_norm", "Gradient norm"],
  ["tokens_per_s", "Speed"],
]);
const HEADLINE_SCORES = ["eval_mlm_loss", "eval_loss", "eval_score"];
const COLOURS = 8, DASHES = ["none", "6 3", "2 2"];

const byId = (id) => document.getElementById(id);
const { runs, options, made } = JSON.parse(byId("data").textContent);
const controls = byId("controls"), tip = byId("tip"), linesByMetric = new Map();
let zoom = null, drag = null;

runs.forEach((run, index) => {
  run.colour = `var(--run${index % COLOURS})`;
  run.dashes = DASHES[Math.floor(index / COLOURS) % DASHES.length];
  run.box = element("input", { type: "checkbox", checked: "" });
  run.latest = new Map();
  for (const { stage, x, curves } of run.pieces) {
    for (const curve of curves) {
      linesByMetric.set(curve.name, [...(linesByMetric.get(curve.name) ?? []), { run, stage, x, ...curve }]);
      run.latest.set(curve.name, curve.last);
    }
  }
});
if (!runs.some((run) => run.latest.get("skipped_steps"))) linesByMetric.delete("skipped_steps");

function nameOf(run, tag = "span", ...before) {
  const line = shape("line", { x1: 0, x2: 16, y1: 3, y2: 3, stroke: run.colour, "stroke-dasharray": run.dashes });
  const name = element("span", { title: run.name }, run.name);
  return element(tag, { class: "name" }, ...before, shape("svg", { width: 16, height: 6 }, line), name);
}

function row(tag, cells) {
  return element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
}

function listRuns() {
  const latest = (metric) => (run) => number(run.latest.get(metric));
  const shown = [...HEADLINE_SCORES, "skipped_steps"].filter((metric) => linesByMetric.has(metric));
  const columns = [
    ["run", (run) => nameOf(run, "label", run.box)],
    ["job", (run) => run.job],
    ["steps", (run) => whole(run.end.step) + (run.planned > run.end.step ? ` of ${whole(run.planned)}` : "")],
    ["tokens", (run) => number(run.end.tokens, 3)],
    ["training time", (run) => duration(run.end.time)],
    ["tokens/s", (run) => (run.end.time ? whole(run.end.tokens / run.end.time) : "–")],
    ...["loss", ...shown].map((metric) => [metric, latest(metric)]),
    ["last line", (run) => (run.pieces.length ? run.written : "none yet")],
  ];
  const rows = runs.map((run) => row("td", columns.map(([, cell]) => cell(run))));
  byId("runs").append(row("th", columns.map(([title]) => title)), ...rows);
}

function listOptions(table, chosen) {
  const rows = chosen.map(({ name, values }) => row("td", [`--${name}`, ...values.map((value) => value ?? "–")]));
  table.append(row("th", ["option", ...runs.map((run) => nameOf(run))]), ...rows);
  table.closest("section, details").hidden = !rows.length;
}

function addCharts() {
  const metrics = [...new Set([...TITLES.keys(), ...linesByMetric.keys()])].filter((name) => linesByMetric.has(name));
  const charts = metrics.map((metric) => {
    const chart = new Chart(metric, TITLES.get(metric) ?? metric, linesByMetric.get(metric));
    byId(TITLES.has(metric) ? "main" : metric.startsWith("eval_") ? "held-out" : "training").append(chart.figure);
    followPointer(chart);
    return chart;
  });
  for (const grid of [byId("held-out"), byId("training")]) grid.parentElement.hidden = !grid.children.length;
  return charts;
}

function draw() {
  const { axis, log, smoothing } = controls.elements, shown = runs.filter((run) => run.box.checked);
  const [from, to] = zoom ?? [0, Math.max(0, ...shown.map((run) => run.end[axis.value])) || 1];
  const view = { axis: axis.value, from, to, log: log.checked, smoothing: Number(smoothing.value), runs: shown };
  const widths = charts.map((chart) => chart.svg.getBoundingClientRect().width); // one layout for all
  charts.forEach((chart, index) => chart.draw(view, widths[index]));
  byId("unzoom").hidden = !zoom;
}

function setZoom(range) {
  zoom = range;
  draw();
}

function followPointer(chart) {
  const { svg } = chart, valueOf = (event) => chart.valueAt(event.clientX - svg.getBoundingClientRect().left);
  svg.onpointerdown = (event) => {
    if (event.button) return;
    drag = valueOf(event);
    svg.setPointerCapture(event.pointerId);
  };
  svg.onpointermove = (event) => {
    tip.hidden = true;
    if (drag !== null) return chart.select(drag, valueOf(event));
    const value = valueOf(event), found = charts.map((each) => each.point(value));
    showTip(found[charts.indexOf(chart)], event.clientX, svg.getBoundingClientRect());
  };
  svg.onpointerup = (event) => {
    const [from, to] = [drag ?? valueOf(event), valueOf(event)].sort((a, b) => a - b);
    drag = null;
    if (chart.x(to) - chart.x(from) > 8 && to - from > 1e-7 * to) setZoom([from, to]);
  };
  svg.onpointerleave = svg.onpointercancel = () => {
    [drag, tip.hidden] = [null, true];
    for (const each of charts) each.overlay.replaceChildren();
  };
  svg.ondblclick = () => setZoom(null);
}

/** Below the chart or above it, so that it never hides the curves. */
function showTip(points, clientX, { top, bottom }) {
  const axis = controls.elements.axis.value;
  const rows = points.map(({ run, stage, step, x, y, low, high }) => {
    const place = [
      run.stages.length > 1 && stage,
      `step ${whole(step)}`,
      axis === "tokens" && `${number(x)} tokens`,
      axis === "time" && duration(x),
      low !== high && `range ${number(low)} to ${number(high)}`,
    ];
    const where = element("span", { class: "quiet" }, place.filter(Boolean).join(", "));
    return row("td", [nameOf(run), where, element("b", {}, y === null ? "no finite value" : number(y, 5))]);
  });
  tip.replaceChildren(element("table", {}, ...rows));
  tip.hidden = !rows.length;
  tip.style.left = `${Math.max(Math.min(clientX - tip.offsetWidth / 2, document.documentElement.clientWidth - tip.offsetWidth - 8), 0)}px`;
  tip.style.top = `${bottom + tip.offsetHeight > innerHeight ? Math.max(top - tip.offsetHeight, 0) : bottom}px`;
}

document.title = `${runs.map((run) => run.name).join(", ")} · ernie-pt`;
byId("made").append(`made ${made}`);
listRuns();
listOptions(byId("differences"), options.filter((option) => option.differs));
listOptions(byId("options"), options);
const charts = addCharts();
document.addEventListener("input", (event) => setZoom(event.target.name === "axis" ? null : zoom));
byId("unzoom").onclick = () => setZoom(null);
addEventListener("resize", draw);
addEventListener("pageshow", draw); // after a reload has put the controls back
draw();
