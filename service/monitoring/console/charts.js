// The price, equity and drawdown charts, drawn by uPlot.
import { $ } from "./dom.js";
import { number, price, time } from "./format.js";

const FONT = "12px system-ui, sans-serif", DAY_S = 86400, LEAST_DRAG_PX = 10, LEAST_SPAN_S = 15;
const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });
const plots = {};
let marks = { fills: [], orders: [] }, curve = null, spanS = 0, zoom = null;

function timeLabels(plot, ticks, axis, space, stepS) {
  const [from, to] = stepS >= 28 * DAY_S ? [0, 7] : stepS >= DAY_S ? [5, 10] : stepS >= 60 ? [11, 16] : [11, 19];
  return ticks.map((s) => stepS < DAY_S && s % DAY_S === 0 ? time(1000 * s).slice(5, 10) : time(1000 * s).slice(from, to));
}

function timeRange(plot, from, to) {
  const times = plot.data[0], last = times.length === 1 ? times[0] : to; // uPlot gives a lone point 1,000 days
  return to === null ? [null, null] : [Math.min(from, last - LEAST_SPAN_S), last];
}

function newPlot(id, height, series, { unit = "", hasTimes = true, range, hooks, width } = {}) {
  const look = { font: FONT, stroke: colour("faint"), grid: { stroke: colour("rule"), width: 1 }, ticks: { show: false } };
  const decimals = (step) => Math.min((step.toFixed(10).replace(/0+$/, "").split(".")[1] ?? "").length, 10);
  const values = (plot, ticks, axis, space, step) => ticks.map((tick) => number(tick, decimals(step)) + unit);
  const size = (plot, labels) => width?.() || 12 + Math.ceil(Math.max(30, ...(labels ?? []).map((label) => ruler.measureText(label).width)));
  plots[id] = new uPlot({
    width: $(id).clientWidth || 300, height, legend: { show: false }, cursor: { show: false }, select: { show: true },
    padding: [14, 24, hasTimes ? 0 : 8, 0], hooks,
    tzDate: (s) => uPlot.tzDate(new Date(1000 * s), "Etc/UTC"),
    scales: { x: { range: timeRange }, y: { range } },
    series: [{}, ...series.map((own) => ({ width: 1.5, points: { show: false }, spanGaps: true, ...own }))],
    axes: [{ ...look, values: timeLabels, space: 80, size: hasTimes ? 26 : 0, ...(hasTimes ? {} : { values: () => [] }) }, { ...look, values, size, space: 28 }],
  }, [[], ...series.map(() => [])], $(id));
  new ResizeObserver(() => $(id).clientWidth && plots[id].setSize({ width: $(id).clientWidth, height })).observe($(id));
  return plots[id];
}

function padded(low, high, least) {
  if (low === null) return [0, 1];
  const margin = Math.max((high - low) * 0.08, least);
  return [low - margin, high + margin];
}

// An order far from the market would flatten the line, so it is only named at the edge.
function priceRange(plot, low, high) {
  if (low === null) return [0, 1];
  const reach = Math.max(high - low, high * 0.002), isNear = (level) => level > low - reach && level < high + reach;
  const levels = [...marks.fills.map((fill) => fill.price), ...marks.orders.map((order) => order.price).filter(isNear)];
  return padded(Math.min(low, ...levels), Math.max(high, ...levels), high * 0.00005);
}

function drawMarks(plot) {
  const { ctx, bbox } = plot, scale = uPlot.pxRatio, bottom = bbox.top + bbox.height;
  ctx.save();
  const radius = (marks.fills.length > 60 ? 3 : 5) * scale;
  for (const fill of marks.fills) {
    const x = plot.valToPos(fill.time_s, "x", true), y = plot.valToPos(fill.price, "y", true), tip = fill.side === "buy" ? -radius : radius;
    ctx.fillStyle = colour(fill.side === "buy" ? "good" : "bad")();
    ctx.fill(new Path2D(`M${x} ${y + tip}l${radius} ${-2 * tip}h${-2 * radius}z`));
  }
  Object.assign(ctx, { font: `${12 * scale}px system-ui, sans-serif`, textAlign: "left", textBaseline: "middle" });
  const labelled = [];
  for (const order of marks.orders) {
    const y = plot.valToPos(order.price, "y", true), isStop = order.type.startsWith("stop");
    const arrow = y < bbox.top ? "↑ " : y > bottom ? "↓ " : "", ink = colour(isStop ? "wary" : "faint")();
    if (!arrow) {
      Object.assign(ctx, { strokeStyle: ink, lineWidth: scale });
      ctx.setLineDash([5 * scale, 4 * scale]);
      ctx.stroke(new Path2D(`M${bbox.left} ${y}h${bbox.width}`));
    }
    const first = Math.min(Math.max(y - 9 * scale, bbox.top + 8 * scale), bottom - 8 * scale), step = (y > bbox.top + bbox.height / 2 ? -15 : 15) * scale;
    const row = [first, first + step].find((each) => labelled.every((other) => Math.abs(other - each) >= 14 * scale));
    if (row === undefined) continue;
    labelled.push(row);
    const label = `${arrow}${isStop ? "stop" : order.side} ${price(order.price)}`;
    ctx.setLineDash([]);
    Object.assign(ctx, { strokeStyle: colour("paper")(), lineWidth: 4 * scale, lineJoin: "round", fillStyle: ink });
    ctx.strokeText(label, bbox.left + 4 * scale, row);
    ctx.fillText(label, bbox.left + 4 * scale, row);
  }
  ctx.restore();
}

function showCurve() {
  if (!curve) return;
  const last = curve.time_s.at(-1), [from, to] = zoom ?? [spanS ? last - spanS : 0, last];
  // With one point beyond each end, so that a span between two samples still has a line.
  const first = Math.max(curve.time_s.findIndex((s) => s >= from) - 1, 0), stop = curve.time_s.findLastIndex((s) => s <= to) + 2;
  const part = (values) => values.slice(first, stop);
  plots.equity.setData([part(curve.time_s), part(curve.twin ?? curve.equity.map(() => null)), part(curve.equity)]);
  plots.drawdown.setData([part(curve.time_s), part(curve.drawdown).map((share) => -100 * share)]);
  for (const choice of $("spans").children) choice.setAttribute("aria-pressed", !zoom && Number(choice.dataset.span) === spanS);
  $("twin-legend").hidden = !curve.twin;
}

// uPlot's own zoom knows only a mouse.
function zoomByDragging(plot) {
  let start = null;
  const at = (event) => event.clientX - plot.over.getBoundingClientRect().left;
  const select = (left, width) => plot.setSelect({ left, width, top: 0, height: plot.over.clientHeight }, false);
  plot.over.addEventListener("pointerdown", (event) => { start = at(event); plot.over.setPointerCapture(event.pointerId); });
  plot.over.addEventListener("pointermove", (event) => start !== null && select(Math.min(start, at(event)), Math.abs(at(event) - start)));
  plot.over.addEventListener("pointerup", (event) => {
    if (start === null || Math.abs(at(event) - start) < LEAST_DRAG_PX) return;
    zoom = [start, at(event)].sort((a, b) => a - b).map((x) => plot.posToVal(x, "x"));
    showCurve();
  });
  plot.over.addEventListener("lostpointercapture", () => { start = null; select(0, 0); });
}

function createPlots() {
  newPlot("price", 300, [{ stroke: colour("line") }], { range: priceRange, hooks: { draw: [drawMarks] } });
  const lines = [{ stroke: colour("wary"), dash: [5, 4] }, { stroke: colour("line") }];
  zoomByDragging(newPlot("equity", 190, lines, { hasTimes: false, range: (plot, low, high) => padded(low, high, 0.02) }));
  zoomByDragging(newPlot("drawdown", 110, [{ stroke: colour("bad"), fill: () => `${colour("bad")()}30` }], {
    unit: "%", range: (plot, low) => [Math.min(1.1 * low, -0.01), 0],
    width: () => Math.max(plots.equity.bbox.left / uPlot.pxRatio, 56), // so that the two line up
  }));
  $("spans").addEventListener("click", ({ target }) => {
    if (target.dataset.span) [spanS, zoom] = [Number(target.dataset.span), null];
    showCurve();
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => Object.values(plots).forEach((plot) => plot.redraw(false, true)));
}

export function showCharts(charts) {
  if (!plots.price) createPlots();
  [marks, curve] = [charts, charts.curve];
  plots.price.setData([charts.prices.time_s, charts.prices.price]);
  showCurve();
}
