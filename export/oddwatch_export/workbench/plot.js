// The plot's browser half. uPlot draws the lines; whatever can be clicked is a plain element laid over them.
import { uPlot } from "nicegui-uplot";
import { loadResource } from "../../static/utils/resources.js";

const GUTTER = 78; // pixels left of the readings
const LANE = 13; // pixels for a detector
const AXIS = 38;
const SHORTEST = 0.01; // seconds in view
const FONT = "11px Roboto, sans-serif";

const [YEAR, DAY] = ["\n{YYYY}", "\n{D} {MMM}"];
const DATE = "\n{D} {MMM} {YYYY}";
// uPlot's table: the step between ticks, their format, then what is added at a new year, month and day.
const TICKS = [
  [365 * 86400, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * 86400, "{MMM}", YEAR, null, null, null, null, null, 1],
  [86400, "{D} {MMM}", YEAR, null, null, null, null, null, 1],
  [60, "{HH}:{mm}", DATE, null, DAY, null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", DATE, null, DAY, null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}.{fff}", DATE, null, DAY, null, null, null, 1],
];
const stamp = uPlot.fmtDate("{D} {MMM} {YYYY}, {HH}:{mm}:{ss}");
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function figure(value) {
  if (value == null) return "";
  const size = Math.abs(value);
  return size >= 1e9 || (size && size < 1e-4) ? value.toExponential(2) : String(+value.toPrecision(8));
}

export default {
  template: `
    <div class="plot" :style="{'--gutter': gutter + 'px'}" :data-drawn="drawn" :data-waiting="waiting">
      <div class="panels" @wheel="wheel" @dblclick="whole" @pointerdown="press" @pointermove="move"
           @pointerup="release" @pointerleave="pointer = null">
        <div class="lane" v-for="lane in scene.lanes">
          <span>{{ lane.label }}</span>
          <div><i v-for="span in inView(lane.spans)" :class="span.tone" :style="place(span)" /></div>
        </div>
        <div class="channel" v-for="(channel, at) in channels" :key="at">
          <div class="caption"><b>{{ channel.name }}</b> {{ channel.unit }} <em>{{ valueAt(at) }}</em></div>
          <div class="canvas" :data-panel="at" />
        </div>
        <div class="caption" v-if="waiting">Replaying this history to find its usual range and the evidence…</div>
        <div class="caption" v-else-if="detectors.length">
          <b>Evidence</b> of each detector <em>{{ strongest() }}</em>
          <span class="key"><i class="near" /> nearing the bar <i class="over" /> over it</span>
        </div>
        <div class="evidence" :style="{height: evidenceHeight + 'px'}">
          <span v-for="name in detectors">{{ name }}</span>
          <div class="canvas" :data-panel="channels.length" />
        </div>
        <div class="over-all" ref="area">
          <i v-for="span in inView(scene.shaded)" :style="place(span)"
             :class="['shade', span.tone, {picked: span.id && span.id === scene.picked}]" />
          <template v-for="[time, label] in scene.events">
            <div v-if="time >= start" :class="['event', {late: share(time) > 0.8}]"
                 :style="{left: Math.min(share(time), 1) * 100 + '%'}" v-show="time <= end || end >= last">
              <span>{{ label }}</span>
            </div>
          </template>
          <i v-if="stretch" class="stretch" :style="place(stretch)" />
          <div v-if="pointer !== null" :class="['crosshair', {late: share(pointer) > 0.8}]"
               :style="{left: share(pointer) * 100 + '%'}"><span>{{ stamp(pointer) }}</span></div>
        </div>
      </div>
      <div class="key">
        <i class="reading" /> Readings <i class="usual" /> Usual range
        <template v-for="(words, tone) in scene.legend"><i :class="tone" /> {{ words }} </template>
      </div>
    </div>`,
  props: { resourcePath: String },
  data: () => ({
    ...{ first: 0, last: 0, start: 0, end: 0, pointer: null, stretch: null, gutter: GUTTER },
    ...{ channels: [], detectors: [], waiting: false, drawn: null },
    scene: { lanes: [], shaded: [], events: [], legend: {} },
  }),
  computed: {
    evidenceHeight() {
      return this.detectors.length * LANE + AXIS;
    },
  },
  created() {
    this.charts = []; // kept out of `data`, where Vue would watch every point
    this.resizing = new ResizeObserver(() => this.charts.forEach((chart) => chart.setSize(sizeOf(chart.root.parentNode))));
    this.theming = new MutationObserver(() => this.charts.forEach((chart) => chart.redraw(false)));
    this.theming.observe(document.body, { attributeFilter: ["class"] });
    this.styled = this.$nextTick().then(() => loadResource(`${window.path_prefix}${this.resourcePath}/uPlot.min.css`));
  },
  unmounted() {
    [this.resizing, this.theming].forEach((observer) => observer.disconnect());
    this.charts.forEach((chart) => chart.destroy());
  },
  methods: {
    // Called from Python.
    frame(first, last) {
      const zoomed = this.start > this.first || this.end < this.last;
      [this.first, this.last] = last > first ? [first, last] : [first - 1, last + 1];
      zoomed ? this.look(this.start, this.end) : this.whole();
    },
    lay(scene) {
      this.scene = Object.freeze(scene);
    },
    async draw({ view, channels, detectors, evidence, waiting }) {
      await this.styled;
      this.channels = channels.map(({ name, unit }) => ({ name, unit }));
      this.detectors = detectors;
      await this.$nextTick();
      const series = [...channels.map((channel) => channel.data), evidence];
      if (this.charts.length !== series.length) this.build(series.length);
      this.charts.forEach((chart, at) => chart.setData(series[at]));
      requestAnimationFrame(() => ([this.drawn, this.waiting] = [view.join(" "), waiting]));
    },
    look(start, end) {
      const length = Math.min(Math.max(end - start, SHORTEST), this.last - this.first);
      this.start = Math.max(Math.min(start, this.last - length), this.first);
      this.end = Math.min(this.start + length, this.last);
      this.charts.forEach((chart) => chart.setScale("x", { min: this.start, max: this.end }));
      this.$emit("view", [this.start, this.end]);
    },
    whole() {
      this.look(this.first, this.last);
    },
    zoom(factor, about = (this.start + this.end) / 2) {
      this.look(about - (about - this.start) * factor, about + (this.end - about) * factor);
    },
    pan(views) {
      const step = (this.end - this.start) * views;
      this.look(this.start + step, this.end + step);
    },
    unselect() {
      this.stretch = null;
    },

    build(count) {
      this.resizing.disconnect();
      this.charts.forEach((chart) => chart.destroy());
      this.charts = Array.from({ length: count }, (_, at) => {
        const host = this.$el.querySelector(`[data-panel="${at}"]`);
        const options = at < count - 1 ? channelOptions() : evidenceOptions();
        options.scales.x = { range: () => [this.start, this.end] };
        this.resizing.observe(host);
        return new uPlot({ ...options, ...sizeOf(host), cursor: { show: false }, legend: { show: false } }, [], host);
      });
    },
    stamp: (time) => stamp(new Date(time * 1000)),
    share(time) {
      return (time - this.start) / (this.end - this.start);
    },
    inView(spans) {
      return spans.filter((span) => span.end >= this.start && span.start <= this.end);
    },
    place(span) {
      const [left, right] = [Math.max(this.share(span.start), 0), Math.min(this.share(span.end), 1)];
      return { left: `${left * 100}%`, width: `${(right - left) * 100}%` };
    },
    pointAt(panel) {
      const chart = this.charts[panel];
      return this.pointer === null || !chart?.data[0]?.length ? [] : chart.data.map((row) => row[chart.valToIdx(this.pointer)]);
    },
    valueAt(panel) {
      return figure(this.pointAt(panel)[3]);
    },
    strongest() {
      const values = this.pointAt(this.channels.length).slice(1);
      const most = Math.max(...values);
      return most > 0 ? `${this.detectors[values.indexOf(most)]} ${most}×` : "";
    },

    timeAt(x) {
      const { left, width } = this.$refs.area.getBoundingClientRect();
      return this.start + Math.min(Math.max((x - left) / width, 0), 1) * (this.end - this.start);
    },
    wheel(event) {
      event.preventDefault();
      const sideways = event.shiftKey ? event.deltaY || event.deltaX : event.deltaX;
      if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) this.pan(sideways / 1000);
      else this.zoom(Math.exp(event.deltaY / 400), this.timeAt(event.clientX));
    },
    press(event) {
      if (event.button !== 0) return;
      this.pressed = event.clientX;
      event.currentTarget.setPointerCapture(event.pointerId);
      this.stretch = null;
    },
    move(event) {
      this.pointer = this.timeAt(event.clientX);
      if (this.pressed == null || Math.abs(event.clientX - this.pressed) < 4) return;
      const from = this.timeAt(this.pressed);
      this.stretch = { start: Math.min(from, this.pointer), end: Math.max(from, this.pointer) };
    },
    release(event) {
      if (this.pressed == null) return;
      this.pressed = null;
      this.$emit("select", { stretch: this.stretch && [this.stretch.start, this.stretch.end] });
      // A short incident is thinner than anyone can aim.
      const [from, to] = [this.timeAt(event.clientX - 5), this.timeAt(event.clientX + 5)];
      const hit = this.scene.shaded.findLast((span) => span.id && span.start <= to && span.end >= from);
      if (hit && !this.stretch) this.$emit("pick", hit.id);
    },
  },
};

function sizeOf(host) {
  return { width: host.clientWidth, height: host.clientHeight };
}

function axis(more) {
  const grid = { stroke: () => colour("grid"), width: 1 };
  return { font: FONT, stroke: () => colour("muted"), grid, ticks: { show: false }, ...more };
}

function channelOptions() {
  const edge = { width: 0, points: { show: false } };
  // A reading with a gap on both sides has no line to show it.
  const alone = ({ data: [, , , values] }) =>
    values.flatMap((value, at) => (value !== null && values[at - 1] == null && values[at + 2] == null ? [at] : []));
  return {
    padding: [6, 0, 6, 0],
    scales: { y: { range: (_, min, max) => (min == null ? [0, 1] : uPlot.rangeNum(min, max, 0.05, true)) } },
    axes: [axis({ size: 0, space: 80, values: () => [] }), axis({ size: GUTTER, space: 22, values: (_, all) => all.map(figure) })],
    series: [{}, edge, edge, { stroke: () => colour("reading"), width: 1, points: { show: false, size: 4, filter: alone } }],
    bands: [{ series: [1, 2], fill: () => colour("usual") }],
  };
}

function evidenceOptions() {
  return {
    padding: [0, 0, 0, GUTTER],
    scales: {},
    axes: [axis({ size: AXIS, space: 80, values: TICKS, grid: { show: false } }), { show: false }],
    series: [{}],
    hooks: { draw: [paintEvidence] },
  };
}

function paintEvidence(chart) {
  const { ctx, bbox, data: [times = [], ...lanes] } = chart;
  const [height, ratio] = [bbox.height / lanes.length, devicePixelRatio];
  const [quiet, near, over] = ["grid", "near", "bad"].map(colour);
  const xs = times.map((time) => Math.min(Math.max(Math.round(chart.valToPos(time, "x", true)), bbox.left), bbox.left + bbox.width));
  ctx.save();
  lanes.forEach((values, lane) => {
    const bar = (left, width) => ctx.fillRect(left, bbox.top + lane * height + ratio, width, height - 2 * ratio);
    [ctx.globalAlpha, ctx.fillStyle] = [0.6, quiet];
    bar(bbox.left, bbox.width);
    const strongest = new Float32Array(bbox.left + bbox.width + 2); // in each column of pixels
    values.forEach((value, at) => {
      const right = Math.max(values[at + 1] == null ? 0 : xs[at + 1], xs[at] + (value >= 1 ? 2 : 1));
      for (let x = xs[at]; x < right; x++) strongest[x] = Math.max(strongest[x], value);
    });
    strongest.forEach((value, x) => {
      if (value < 0.2) return;
      [ctx.globalAlpha, ctx.fillStyle] = value >= 1 ? [1, over] : [value ** 4, near];
      bar(x, 1);
    });
  });
  ctx.restore();
}
