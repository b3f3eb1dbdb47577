// One metric of every run. A `view` is what the controls say: axis, from, to, log, smoothing and runs.

const HEIGHT = 220, LEFT = 52, RIGHT = 16, TOP = 18, BOTTOM = 36, LETTER = 6.2;
const AXIS_NAMES = { step: "step", tokens: "tokens", time: "training time" };
const REFERENCES = {
  frequency: {
    label: "loss to beat",
    note: "The loss to beat is that of guessing the same words from their frequencies alone. Below it, a model uses context.",
  },
  teacher: { label: "teacher", note: "The horizontal line is the teacher, on the same held-out data." },
};

class Chart {
  /** `lines` have a run, a stage, the columns x and y and, if thinned, low and high. */
  constructor(metric, title, lines, marksBest) {
    Object.assign(this, { metric, lines, marksBest });
    this.svg = shape("svg", { role: "application", tabindex: 0, "aria-label": title, "aria-describedby": "hint" });
    const key = element("span", { class: "quiet" }, title.toLowerCase() === lines[0].name.toLowerCase() ? "" : lines[0].name);
    this.note = element("p", { class: "note" });
    this.figure = element("figure", { class: "card", "data-metric": metric }, element("figcaption", {}, title, " ", key), this.svg, this.note);
  }

  draw(view, width) {
    const right = width - RIGHT, bottom = HEIGHT - BOTTOM;
    this.x = (value) => LEFT + ((value - view.from) / (view.to - view.from)) * (right - LEFT);
    this.valueAt = (x) => view.from + Math.min(Math.max((x - LEFT) / (right - LEFT), 0), 1) * (view.to - view.from);
    this.shown = this.lines.filter((line) => view.runs.includes(line.run)).map((line) => inView(line, view));
    const references = referencesOf(this.shown, this.metric), bests = this.marksBest ? bestsOf(this.shown, view) : [];
    const { low, high, log } = verticalRange(this.shown, [...references, ...bests].map((each) => each.value), view.log);
    const scaled = log ? (value) => Math.log(Math.max(value, low / 10)) : (value) => value;
    this.y = (value) => bottom - ((scaled(value) - scaled(low)) / (scaled(high) - scaled(low))) * (bottom - TOP);

    // An inner drawing cuts off what a zoom leaves outside.
    const box = { x: LEFT - 4, y: 0, width: right - LEFT + 8, height: bottom + 4 };
    const plot = shape("svg", { ...box, viewBox: Object.values(box).join(" ") });
    this.labels = [];
    plot.append(...this.shown.flatMap((line) => this.strokes(line)), ...this.stageMarks(view, right));
    const marks = bests.flatMap((best, place) => this.bestMark(best, right, place === 0));
    plot.append(...references.flatMap((each) => this.referenceLine(each, right)));
    this.note.textContent = references.length ? REFERENCES[references[0].kind].note : "";
    this.overlay = shape("g");
    const ticks = (log ? logTicks : linearTicks)(low, high, 5);
    this.svg.replaceChildren(...this.verticalAxis(ticks, right), ...this.horizontalAxis(view, right), plot, ...marks, this.overlay);
  }

  verticalAxis(ticks, right) {
    const tiny = Math.max(...ticks.map(Math.abs)) < 0.01, even = !ticks.some((tick) => tick && Math.abs(tick) < 1e-3);
    const label = (tick) => (!tiny && even && Math.abs(tick) < 1 ? String(+tick.toPrecision(6)) : number(tick, 6));
    return ticks.flatMap((tick) => [
      shape("line", { class: "grid", x1: LEFT, x2: right, y1: this.y(tick), y2: this.y(tick) }),
      shape("text", { x: LEFT - 7, y: this.y(tick) + 4, "text-anchor": "end" }, label(tick)),
    ]);
  }

  horizontalAxis(view, right) {
    const [unit, size] = view.axis === "time" ? timeUnit(view.to) : ["", 1], bottom = HEIGHT - BOTTOM;
    const ticks = linearTicks(view.from / size, view.to / size, Math.max((right - LEFT) / 70, 2), unit ? 0 : 1);
    const name = AXIS_NAMES[view.axis] + (unit && ` (${unit})`);
    return [
      ...ticks.flatMap((tick) => [
        shape("line", { class: "grid", x1: this.x(tick * size), x2: this.x(tick * size), y1: TOP, y2: bottom + 4 }),
        shape("text", { x: this.x(tick * size), y: bottom + 16, "text-anchor": "middle" }, number(tick, 7)),
      ]),
      shape("text", { x: (LEFT + right) / 2, y: HEIGHT - 5, "text-anchor": "middle" }, name),
    ];
  }

  /** A missing value breaks the line, and leaves a cross at the top. */
  strokes({ run, points, isSmoothed }) {
    const at = (point, key) => `${this.x(point.x).toFixed(1)},${this.y(point[key]).toFixed(1)}`;
    const stretches = unbroken(points);
    const path = (key) => stretches.map((each) => `M${each.map((point) => at(point, key)).join("L")}`).join("");
    const band = (each) => `M${[...each.map((p) => at(p, "high")), ...each.map((p) => at(p, "low")).reverse()].join("L")}Z`;
    const gaps = points.filter((point) => point.y === null).map((point) => `M${this.x(point.x) - 3},${TOP}l6,6m0,-6l-6,6`);
    const isSparse = this.metric.startsWith("eval_") && points.length <= 30;
    const dots = stretches.filter((each) => each.length === 1 || isSparse).flat();
    return [
      points[0]?.low !== undefined && shape("path", { class: "range", d: stretches.map(band).join(""), fill: run.colour, stroke: run.colour }),
      isSmoothed && shape("path", { class: "raw", d: path("y"), stroke: run.colour }),
      shape("path", { class: "curve", d: path("smooth"), stroke: run.colour, "stroke-dasharray": run.dashes }),
      gaps.length && shape("path", { class: "gaps", d: gaps.join(""), stroke: run.colour }),
      ...dots.map((point) => shape("circle", { cx: this.x(point.x), cy: this.y(point.smooth), r: 2.5, fill: run.colour })),
    ].filter(Boolean);
  }

  /** A yardstick that several runs share is drawn once, in no run's colour. */
  referenceLine({ kind, value, runs }, right) {
    const y = this.y(value), colour = runs.length > 1 ? "var(--quiet)" : runs[0].colour;
    const text = `${REFERENCES[kind].label} ${number(value)}`;
    const reach = LETTER * text.length / 2, sides = [right - reach, LEFT + reach];
    const label = this.label(text, colour, [y - 5, y + 13].flatMap((height) => sides.map((x) => [x, height])));
    return [shape("line", { class: "reference", x1: LEFT, x2: right, y1: y, y2: y, stroke: colour }), ...label];
  }

  /** Only the leader's ring has a label, since more would hide the curves. */
  bestMark({ run, value, step, at, sign }, right, leads) {
    const x = this.x(at), y = this.y(value), text = `best ${number(value)} at step ${whole(step)}`;
    const reach = LETTER * text.length / 2, middle = Math.max(Math.min(x, right + RIGHT - 4 - reach), LEFT + reach);
    const heights = sign < 0 ? [y + 17, y - 10] : [y - 10, y + 17];
    const ring = shape("circle", { class: "best", cx: x, cy: y, r: 5.5, stroke: run.colour });
    return [ring, ...(leads ? this.label(text, run.colour, heights.map((height) => [middle, height])) : [])];
  }

  /** At the first of the places that is free. Where none is, the table and the cursor still give the value. */
  label(text, colour, places) {
    const width = LETTER * text.length, boxes = places.map(([x, y]) => ({ left: x - width / 2, width, y }));
    const meet = (one, other) => Math.abs(one.y - other.y) < 12 && one.left < other.left + other.width && other.left < one.left + one.width;
    const box = boxes.find((each) => each.y > 9 && each.y < HEIGHT - BOTTOM + 4 && !this.labels.some((other) => meet(each, other)));
    if (!box) return [];
    this.labels.push(box);
    const label = shape("text", { class: "label", x: box.left + width / 2, y: box.y, "text-anchor": "middle" }, text);
    label.style.fill = colour;
    return [label];
  }

  /** A stage has as much of its name as fits: layer_3, or 3. Hovering gives all of it. */
  stageMarks(view, right) {
    const staged = [...new Set(this.shown.map((line) => line.run))].filter((run) => run.isStaged);
    return staged.flatMap((run, row) =>
      run.stages.flatMap(({ name, start }, index) => {
        const x = this.x(start[view.axis]), left = Math.max(x, LEFT);
        const end = Math.min(this.x((run.stages[index + 1]?.start ?? run.end)[view.axis]), right);
        const fitting = [name, name.split("_").at(-1)].find((text) => 6 * text.length + 4 < end - left);
        const label = shape("text", { class: "stage-name", x: left + 3, y: TOP - 5 + 12 * row }, fitting);
        label.style.fill = run.colour;
        if (row < 3 && fitting) this.labels.push({ left, width: LETTER * fitting.length, y: TOP - 5 + 12 * row });
        const rule = shape("line", { class: "stage", x1: x, x2: x, y1: 4, y2: HEIGHT - BOTTOM, stroke: run.colour });
        return [index > 0 && rule, row < 3 && fitting && label].filter(Boolean);
      }),
    );
  }

  /** The places in view at which any run has a point, in order. */
  stops() {
    const inside = this.shown.flatMap((line) => line.points).filter((point) => point.inside);
    return [...new Set(inside.map((point) => point.x))].sort((a, b) => a - b);
  }

  /** Marks each run's nearest point, and gives those points. A run that ended well before `value` has none. */
  point(value) {
    const nearest = new Map(), distance = (point) => Math.abs(this.x(point.x) - this.x(value));
    for (const { run, stage, best, points } of this.shown) {
      for (const point of points) {
        if (point.inside && (!nearest.has(run) || distance(point) < distance(nearest.get(run)))) {
          nearest.set(run, { ...point, run, stage, isBest: this.marksBest && point.step === best?.step });
        }
      }
    }
    const found = [...nearest.values()].filter((point) => point.runEnd >= value || distance(point) < 25);
    const marks = found.filter((point) => point.y !== null).map((point) =>
      shape("circle", { cx: this.x(point.x), cy: this.y(point.smooth), r: 3.5, fill: point.run.colour }));
    const x = this.x(value);
    this.overlay.replaceChildren(shape("line", { class: "cursor", x1: x, x2: x, y1: TOP, y2: HEIGHT - BOTTOM }), ...marks);
    return found;
  }

  select(one, other) {
    const [x, end] = [this.x(Math.min(one, other)), this.x(Math.max(one, other))];
    this.overlay.replaceChildren(shape("rect", { class: "selection", x, y: TOP, width: end - x, height: HEIGHT - TOP - BOTTOM }));
  }
}

/** The points in view, and one more on each side so that the line reaches the edges. */
function inView(line, view) {
  const xs = line.x[view.axis], isNoisy = !/^(eval_|lr$|skipped_steps$|loss_scale$)/.test(line.name);
  const reach = isNoisy ? Math.round(view.smoothing * Math.max(xs.length / 250, 1)) : 0;
  const points = xs.map((x, i) => ({
    x, step: line.x.step[i], y: line.y[i], low: line.low?.[i], high: line.high?.[i],
    smooth: reach ? meanAround(line.y, i, reach) : line.y[i],
    inside: x >= view.from && x <= view.to, runEnd: line.run.end[view.axis],
  }));
  const reaches = (_, i) => (xs[i + 1] ?? xs[i]) >= view.from && (xs[i - 1] ?? xs[i]) <= view.to;
  return { run: line.run, stage: line.stage, best: line.best, isSmoothed: reach > 0, points: points.filter(reaches) };
}

function referencesOf(lines, metric) {
  const found = new Map();
  for (const run of new Set(lines.map((line) => line.run))) {
    if (!Object.hasOwn(run.references, metric)) continue;
    const own = run.references[metric], key = number(own.value);
    found.set(key, { ...own, runs: [...(found.get(key)?.runs ?? []), run] });
  }
  return [...found.values()];
}

/** Each run's best point in its last stage, if that is in view. The best of all is first. */
function bestsOf(lines, view) {
  const last = [...new Map(lines.map((line) => [line.run, line])).values()].filter((line) => line.best);
  const bests = last.map(({ run, best }) => ({ run, value: best.value, step: best.step, at: best[view.axis], sign: best.sign }));
  return bests.filter(({ at }) => at >= view.from && at <= view.to).sort((a, b) => a.sign * (b.value - a.value));
}

/** The window narrows towards the ends, so that a falling curve is not bent there. */
function meanAround(values, index, reach) {
  const half = Math.min(reach, index, values.length - 1 - index);
  const near = values.slice(index - half, index + half + 1).filter((value) => value !== null);
  return near.reduce((sum, value) => sum + value, 0) / near.length;
}

function unbroken(points) {
  const stretches = [[]];
  for (const point of points) point.y === null ? stretches.push([]) : stretches.at(-1).push(point);
  return stretches.filter((stretch) => stretch.length);
}

/** It holds the `marked` values too, with room for their labels. A chart with no positive value stays linear. */
function verticalRange(lines, marked, wantsLog) {
  const points = lines.flatMap((line) => line.points).filter((point) => point.y !== null);
  const inside = points.filter((point) => point.inside);
  let values = (inside.length > 1 ? inside : points).flatMap((point) => [point.low ?? point.y, point.high ?? point.y]);
  values.push(...marked);
  const log = wantsLog && values.some((value) => value > 0);
  if (log) values = values.filter((value) => value > 0).map(Math.log10);
  if (!values.length) values = [0, 1];
  const least = values.reduce((a, b) => Math.min(a, b)), most = values.reduce((a, b) => Math.max(a, b));
  const margin = (marked.length ? 0.14 : 0.06) * (most - least || Math.abs(most) || 1);
  if (log) return { low: 10 ** (least - margin), high: 10 ** (most + margin), log };
  return { low: least >= 0 ? Math.max(least - margin, 0) : least - margin, high: most + margin, log };
}

