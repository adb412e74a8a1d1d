// Every value goes into the page as text, never as markup.
const POLL_MS = 1000, PATIENCE_MS = 5000, ROWS = 10;
const $ = (id) => document.getElementById(id);

const number = (value, least, most = least, signDisplay = "auto") => value === null ? "–"
  : value.toLocaleString("en-US", { minimumFractionDigits: least, maximumFractionDigits: most, signDisplay });
const money = (value) => number(value, 2);
const amount = (value) => number(value, 0, Math.abs(value) >= 100 ? 2 : 8);
const percent = (share) => share === null ? "–" : `${number(100 * share, 1)}%`;
const time = (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " ");
const signed = (value) => [number(value, 2, 2, "exceptZero"), value > 0 ? "gain" : value < 0 ? "loss" : ""];

function element(tag, content) {
  const node = document.createElement(tag), [text, kind] = [content].flat();
  node.textContent = text;
  node.className = kind ?? "";
  return node;
}

function parent(tag, children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function fillTable(id, heads, rows, total = rows.length) {
  const row = (tag, cells) => parent("tr", cells.map((cell) => element(tag, cell)));
  const more = total > ROWS ? [row("td", [[`and ${total - ROWS} more`, "none"]])] : [];
  const shown = (more.length ? rows.slice(0, ROWS) : rows).map((cells) => row("td", cells));
  const head = heads.length ? [row("th", heads)] : [];
  $(id).replaceChildren(...(rows.length ? [...head, ...shown, ...more] : [row("td", [["None", "none"]])]));
}

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function drawCurve(points, hasTwin) {
  const { width, height } = $("curve").getBoundingClientRect(), left = 76, top = 10, bottom = height - 24;
  if (!points.length) return $("curve").replaceChildren();
  const values = points.flatMap((point) => point.slice(1)), [start, end] = [points[0][0], points.at(-1)[0]];
  const low = Math.min(...values) - 0.02, high = Math.max(...values) + 0.02;
  const x = (ms) => left + (width - left) * (ms - start) / (end - start || 1);
  const y = (value) => bottom - (bottom - top) * (value - low) / (high - low);
  const line = (column, kind) =>
    shape("polyline", { class: kind, points: points.map((point) => `${x(point[0])},${y(point[column])}`).join(" ") });
  const levels = [0, 1, 2, 3, 4].map((step) => low + (high - low) * step / 4);
  $("curve").replaceChildren(
    ...levels.map((level) => shape("line", { x1: left, x2: width, y1: y(level), y2: y(level) })),
    ...levels.map((level) => shape("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, money(level))),
    shape("text", { x: left, y: height - 4 }, time(start)),
    shape("text", { x: width, y: height - 4, "text-anchor": "end" }, time(end)),
    ...(hasTwin ? [line(2, "twin")] : []), line(1, "equity"),
  );
  $("legend").textContent = hasTwin ? "dashed: with the twin's fills" : "";
}

function showState(state, warnings) {
  $("state").textContent = state.replace("_", " ");
  $("state").className = state;
  $("warnings").replaceChildren(...[...new Set(warnings)].filter(Boolean).map((text) => element("p", text)));
  document.querySelector("main").classList.toggle("old", state === "unreachable");
}

function showTwin(twin) {
  $("twin").parentElement.hidden = false;
  fillTable("twin", ["", "Live", "Twin"], twin.orders ? [
    ["Latency, ms", number(twin.live_latency_ms, 0), number(twin.twin_latency_ms, 0)],
    ["Filled", percent(twin.live_fill_rate), percent(twin.twin_fill_rate)],
    ["Worse prices, bps", number(twin.price_gap_bps, 2), ""],
    ["PnL against the twin, whole run", signed(twin.pnl_gap), ""],
  ] : []);
}

function show(status) {
  document.title = `${status.state.replace("_", " ")} · ${status.title}`;
  $("title").textContent = status.title;
  const problems = status.problems.filter((problem) => !status.risk_reason?.includes(problem));
  const remedy = status.restriction && `To go on, check the account, then: tapewise resume --accept ${status.restriction}`;
  showState(status.state, [status.failure, status.risk_reason, remedy, ...status.warnings, ...problems]);
  document.querySelector("main").hidden = !status.curve;
  if (!status.curve) return;
  $("figures").replaceChildren(...[
    ["Equity", money(status.equity_at_mark)], ["PnL", signed(status.pnl)], ["Drawdown", percent(status.drawdown)],
    ["Margin use", percent(status.margin_use)], ["Fees", money(status.fees)], ["Funding", money(status.funding)],
    ...(status.other_income ? [["Rebates less charges", signed(status.other_income)]] : []),
    ...(status.transfers ? [["Transfers", number(status.transfers, 2, 2, "exceptZero")]] : []),
    ["Fills", number(status.fills, 0)], ["Rejects", number(status.rejects, 0)],
  ].map(([name, value]) => parent("div", [element("dt", name), element("dd", value)])));
  drawCurve(status.curve, Boolean(status.twin));
  fillTable("positions", ["Symbol", "Position", "Entry", "Mark", "Unrealised"], status.holdings.map((held) =>
    [held.symbol, amount(held.position), amount(held.entry_price), amount(held.mark), signed(held.unrealized_pnl)]), 0);
  fillTable("orders", ["Symbol", "Id", "Side", "Quantity", "Price"], status.open_orders.map((order) =>
    [order.symbol, order.id, [order.side, order.side], amount(order.quantity), (order.type === "stop" ? "stop " : "") + (order.price ? amount(order.price) : "market")],
  ), status.working_orders);
  fillTable("fills", ["Time", "Symbol", "Side", "Quantity", "Price", "As"], status.recent_fills.slice(0, ROWS).map((fill) =>
    [time(fill.time_ms), fill.symbol, [fill.side, fill.side], amount(fill.quantity), amount(fill.price), fill.kind]));
  const feed = status.feed;
  fillTable("feed", [], [
    ["Connection", feed.connected ? ["up", "gain"] : ["down", "loss"]],
    ["Trades", number(status.trades, 0)],
    ...Object.entries(feed.age_seconds).map(([symbol, age]) => [`Last trade of ${symbol}`, `${number(age, 1)} s ago`]),
    ["Gaps and reconnects", `${feed.gaps} and ${feed.reconnects}`],
  ], 0);
  fillTable("notes", [], status.notes.slice(0, ROWS).map((note) => [time(note.time_ms), note.text]));
  if (status.twin) showTwin(status.twin);
}

async function poll() {
  try {
    show(await (await fetch("status", { signal: AbortSignal.timeout(PATIENCE_MS) })).json());
  } catch {
    showState("unreachable", ["The daemon does not answer, so what is shown here is out of date."]);
  }
  setTimeout(poll, POLL_MS);
}

poll();
