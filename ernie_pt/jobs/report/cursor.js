// The cursor that all charts share. A mouse, a finger or the keyboard moves it, and the tip gives its values.

const KEY_MOVES = new Map([
  ["ArrowLeft", -1], ["ArrowRight", 1], ["PageUp", -10], ["PageDown", 10], ["Home", -Infinity], ["End", Infinity],
]);

class Cursor {
  /** `page` has the charts, the view that they show, nameOf and setZoom. */
  constructor(page, tip) {
    Object.assign(this, { page, tip, value: null, drag: null });
    for (const chart of page.charts) {
      this.followPointer(chart);
      this.followKeys(chart);
    }
    addEventListener("pointerdown", (event) => event.target.closest("figure > svg") || this.clear());
  }

  moveTo(chart, value) {
    const found = new Map(this.page.charts.filter((each) => !each.figure.hidden).map((each) => [each, each.point(value)]));
    const last = chart.stops().at(-1);
    if (!found.get(chart).length && last < value) return this.moveTo(chart, last); // every run here has ended
    this.value = value;
    this.showTip(found.get(chart), chart.x(value), chart.svg.getBoundingClientRect());
  }

  clear() {
    this.value = this.drag = null;
    this.tip.replaceChildren();
    this.tip.style.left = this.tip.style.top = "";
    for (const chart of this.page.charts) chart.overlay?.replaceChildren();
  }

  followPointer(chart) {
    const { svg } = chart, valueOf = (event) => chart.valueAt(event.clientX - svg.getBoundingClientRect().left);
    const isDrag = (event) => this.drag !== null && Math.abs(chart.x(valueOf(event)) - chart.x(this.drag)) > 8;
    svg.onpointerdown = (event) => {
      if (event.button) return;
      this.drag = valueOf(event);
      svg.setPointerCapture(event.pointerId);
    };
    svg.onpointermove = (event) => {
      if (!isDrag(event)) return this.moveTo(chart, valueOf(event));
      this.tip.replaceChildren();
      chart.select(this.drag, valueOf(event));
    };
    svg.onpointerup = (event) => {
      const range = isDrag(event) && [this.drag, valueOf(event)].sort((a, b) => a - b);
      this.drag = null;
      range ? this.zoom(...range) : this.moveTo(chart, valueOf(event));
    };
    svg.onpointerleave = (event) => event.pointerType === "mouse" && this.clear(); // a finger leaves at each tap
    svg.onpointercancel = () => this.clear();
    svg.ondblclick = () => this.page.setZoom(null);
  }

  followKeys(chart) {
    const { svg } = chart;
    const move = (by) => {
      const stops = chart.stops(), from = this.value ?? Infinity;
      const index = by < 0 ? stops.filter((x) => x < from).length : stops.filter((x) => x <= from).length - 1;
      if (stops.length) this.moveTo(chart, stops[Math.min(Math.max(index + by, 0), stops.length - 1)]);
    };
    // The browser scrolls a chart into view after it has the focus, and the tip's side depends on that.
    svg.addEventListener("focus", () => svg.matches(":focus-visible") && (svg.scrollIntoView({ block: "nearest" }), move(Infinity)));
    // A tap on another chart moves the focus only after it has moved the cursor.
    svg.addEventListener("blur", (event) => event.relatedTarget?.matches("figure > svg") || this.clear());
    svg.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const { from, to } = this.page.view, value = this.value ?? to;
      if (KEY_MOVES.has(event.key)) move(KEY_MOVES.get(event.key));
      else if (event.key === "Escape") this.clear();
      else if (["+", "=", "-"].includes(event.key)) {
        event.key === "-" ? this.page.setZoom(null) : this.zoom((from + value) / 2, (value + to) / 2);
        this.moveTo(chart, value);
      } else return;
      event.preventDefault();
    };
  }

  zoom(from, to) {
    if (to - from > 1e-7 * to) this.page.setZoom([from, to]);
  }

  /** Below the chart or above it, so that it never hides the curves. */
  showTip(points, x, { left, top, bottom }) {
    const { tip } = this, { axis } = this.page.view;
    const rows = points.map(({ run, stage, step, x, y, low, high, isBest }) => {
      const place = [
        run.isStaged && stage,
        `step ${whole(step)}`,
        axis === "tokens" && `${number(x)} tokens`,
        axis === "time" && duration(x),
        isBest && low === high && "its best",
        low !== high && `range ${number(low)} to ${number(high)}`,
      ];
      const where = element("span", { class: "quiet" }, place.filter(Boolean).join(", "));
      const value = element("b", {}, y === null ? "no finite value" : number(y, 5));
      return element("tr", {}, ...[this.page.nameOf(run), where, value].map((cell) => element("td", {}, cell)));
    });
    tip.replaceChildren(...(rows.length ? [element("table", {}, ...rows)] : []));
    const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
    tip.style.left = `${scrollX + Math.max(Math.min(left + x - tip.offsetWidth / 2, room), 8)}px`;
    tip.style.top = `${scrollY + (bottom + tip.offsetHeight > innerHeight ? Math.max(top - tip.offsetHeight, 0) : bottom)}px`;
  }
}

