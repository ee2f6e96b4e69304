// The plot's browser half. uPlot draws the lines; whatever can be clicked is a plain element laid over them.
import { uPlot } from "nicegui-uplot";
import { loadResource } from "../../static/utils/resources.js";
import { AXIS, GUTTER, LANE, channelOptions, evidenceOptions, figure, sizeOf, stamp } from "charts";

const SHORTEST = 0.01; // seconds in view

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
    first: 0, // of the history
    last: 0,
    start: 0, // of the view
    end: 0,
    drawn: null, // the view that the points on the screen were chosen for
    waiting: false, // for the replay
    pointer: null,
    stretch: null,
    gutter: GUTTER,
    channels: [],
    detectors: [],
    scene: { lanes: [], shaded: [], events: [], legend: {} },
  }),
  computed: {
    evidenceHeight() {
      return this.detectors.length * LANE + AXIS;
    },
  },
  created() {
    this.charts = []; // kept out of `data`, where Vue would watch every point
    this.resizing = new ResizeObserver(() =>
      this.charts.forEach((chart) => chart.setSize(sizeOf(chart.root.parentNode))),
    );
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
    stamp,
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
      return this.pointer === null || !chart?.data[0]?.length
        ? []
        : chart.data.map((row) => row[chart.valToIdx(this.pointer)]);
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
