// How uPlot draws a channel, and the detectors' evidence above the time axis.
import { uPlot } from "nicegui-uplot";

export const GUTTER = 78; // pixels left of the readings
export const LANE = 13; // pixels for a detector
export const AXIS = 38;
const FONT = "11px Roboto, sans-serif";

const YEAR = "\n{YYYY}";
const DAY = "\n{D} {MMM}";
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
const inFull = uPlot.fmtDate("{D} {MMM} {YYYY}, {HH}:{mm}:{ss}");
export const stamp = (time) => inFull(new Date(time * 1000));
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export function figure(value) {
  if (value == null) return "";
  const size = Math.abs(value);
  return size >= 1e9 || (size && size < 1e-4) ? (+value.toPrecision(4)).toExponential() : String(+value.toPrecision(8));
}

export function sizeOf(host) {
  return { width: host.clientWidth, height: host.clientHeight };
}

function axis(more) {
  const grid = { stroke: () => colour("grid"), width: 1 };
  return { font: FONT, stroke: () => colour("muted"), grid, ticks: { show: false }, ...more };
}

export function channelOptions() {
  const edge = { width: 0, points: { show: false } };
  const space = (_chart, _axis, _min, _max, height) => Math.max(13, height / 6);
  // A reading with a gap on both sides has no line to show it.
  const alone = ({ data: [, , , values] }) =>
    values.flatMap((value, at) => (value !== null && values[at - 1] == null && values[at + 2] == null ? [at] : []));
  return {
    padding: [6, 0, 6, 0],
    scales: { y: { range: (_, min, max) => (min == null ? [0, 1] : uPlot.rangeNum(min, max, 0.05, true)) } },
    axes: [
      axis({ size: 0, space: 90, values: () => [] }),
      axis({ size: GUTTER, space, values: (_, all) => all.map(figure) }),
    ],
    series: [
      {},
      edge,
      edge,
      { stroke: () => colour("reading"), points: { show: false, size: 3, width: 1.5, filter: alone } },
    ],
    bands: [{ series: [1, 2], fill: () => colour("usual") }],
  };
}

export function evidenceOptions() {
  return {
    padding: [0, 18, 0, GUTTER],
    scales: {},
    axes: [axis({ size: AXIS, space: 90, values: TICKS, grid: { show: false } }), { show: false }],
    series: [{}],
    hooks: { draw: [paintEvidence] },
  };
}

function paintEvidence(chart) {
  const {
    ctx,
    bbox,
    data: [times = [], ...lanes],
  } = chart;
  const [height, ratio] = [bbox.height / lanes.length, devicePixelRatio];
  const [quiet, near, over] = ["grid", "near", "bad"].map(colour);
  const xs = times.map((time) =>
    Math.min(Math.max(Math.round(chart.valToPos(time, "x", true)), bbox.left), bbox.left + bbox.width),
  );
  ctx.save();
  lanes.forEach((values, lane) => {
    const bar = (left, width) => ctx.fillRect(left, bbox.top + lane * height + ratio, width, height - 2 * ratio);
    [ctx.globalAlpha, ctx.fillStyle] = [0.6, quiet];
    bar(bbox.left, bbox.width);
    const strongest = new Float32Array(Math.ceil(bbox.left + bbox.width)); // in each column of pixels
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
