// Asks the daemon each second, and shows its answers.
import { showCharts } from "./charts.js";
import { listenForCommands } from "./commands.js";
import { $, cell, element, figures, fillTable, update, withCode } from "./dom.js";
import { feature, money, number, percent, price, quantity, shortTime, signed, time, words } from "./format.js";
import { commandsFor, strategyCards } from "./strategies.js";

const POLL_MS = 1000, PATIENCE_MS = 5000, ROWS = 10, AGES = 5;
const STANDSTILLS = ["no exchange", "no data", "in doubt"];
let latest = null, answeredMs = null;

// A message about a live account names a market as the exchange does, and the page as the run does.
const respelt = (text) => text.replace(/[\w-]+/g, (word) => Object.hasOwn(latest?.markets ?? {}, word) ? latest.markets[word].symbol : word);

function showHeadline({ level, label, text, remedy }, title) {
  document.title = `${label} · ${title}`;
  $("headline").className = level;
  update($("verdict"), [new Text(respelt(text))]);
  update($("remedy"), withCode(remedy));
}

function showFigures(status) {
  const order = status.parent_order;
  update($("figures"), figures([
    ...(order ? [["Filled", `${quantity(order.filled)} of ${quantity(order.quantity)}`], ["Shortfall, bps", number(order.shortfall_bps, 2)]] : []),
    ["Equity", money(status.equity_at_mark)], ["PnL", signed(status.pnl)], ["Drawdown", percent(status.drawdown)],
    ["Margin use", percent(status.margin_use)], ["Fees", money(status.fees)], ["Funding", money(status.funding)],
    ...(status.other_income ? [["Rebates less charges", signed(status.other_income)]] : []),
    ...(status.transfers ? [["Transfers", signed(status.transfers)[0]]] : []),
    ["Fills", number(status.fills)], ["Rejects", number(status.rejects)],
  ]));
}

function showAccount(status) {
  const held = status.holdings.filter((each) => each.position), nowMs = status.last_ts_ns / 1e6;
  fillTable("positions", ["Symbol", "Position", "Unrealised", "Entry", "Mark"], held.map((each) =>
    [each.symbol, quantity(each.position), signed(each.unrealized_pnl), price(each.entry_price), price(each.mark)]));
  fillTable("orders", ["Symbol", "Side", "Type", "Quantity", "Price"], status.open_orders.slice(0, ROWS).map((order) =>
    [order.symbol, [order.side, order.side], words(order.type), quantity(order.quantity), price(order.price)]), status.working_orders - ROWS);
  fillTable("fills", ["Time", "Symbol", "Side", "Quantity", "Price", "As"], status.recent_fills.slice(0, ROWS).map((fill) =>
    [shortTime(fill.time_ms, nowMs), fill.symbol, [fill.side, fill.side], quantity(fill.quantity), price(fill.price), fill.kind]));
  fillTable("notes", [], status.notes.slice(0, ROWS).map((note) => [time(note.time_ms), respelt(note.text).replace(/`(tapewise [^`]*)`/g, "$1")]));
}

function showFeed(status, connection) {
  const { feed } = status, ages = Object.entries(feed.age_seconds).sort((a, b) => b[1] - a[1]);
  const quietest = ages.length > AGES ? ages.slice(0, 1) : ages.sort();
  fillTable("feed", [], [
    ["Connection", connection ?? (feed.connected ? ["up", "gain"] : ["down", "loss"])],
    ["Trades", number(status.trades)],
    ...(connection ? [] : quietest).map(([symbol, age]) =>
      [`Last trade of ${symbol}${ages.length > AGES ? ", the quietest" : ""}`, `${number(age, 1)} s ago`]),
    ["Gaps", number(feed.gaps)], ["Reconnects", number(feed.reconnects)],
  ]);
}

function showTwin(twin) {
  $("twin").parentElement.hidden = !twin;
  fillTable("twin", ["", "Live", "Twin"], twin?.orders ? [
    ["Latency, ms", number(twin.live_latency_ms), number(twin.twin_latency_ms)],
    ["Filled", percent(twin.live_fill_rate), percent(twin.twin_fill_rate)],
    ["Worse prices, bps", number(twin.price_gap_bps, 2), ""],
    ["PnL against the twin, whole run", signed(twin.pnl_gap), ""],
  ] : []);
}

function showDecisions({ symbol, strategy, decisions }) {
  $("decisions").parentElement.hidden = !decisions;
  if (!decisions) return;
  const drift = latest.strategies[strategy]?.drift ?? {};
  const driftOf = (name, group) => [number(drift[name] ?? drift[group], 1), (drift[name] ?? drift[group]) > 3 ? "wary" : ""];
  const isInUse = ({ name, values }) => !name.startsWith("slot_") || values.some(Boolean);
  $("decider").textContent = `of ${strategy}, on ${symbol}`;
  fillTable("decisions", ["", "Drift, σ", ...decisions.time_ms.map((ms) => time(ms).slice(11))], [
    ...decisions.actions.map(({ name, values }) => [[name, "action"], "", ...values.map((value) => [feature(value), "action"])]),
    ...decisions.features.filter(isInUse).map(({ name, group, values }) => [name, driftOf(name, group), ...values.map(feature)]),
  ], decisions.unlisted);
}

function show(status) {
  [latest, answeredMs] = [status, Date.now()];
  showHeadline(status.headline, status.title);
  update($("title"), [new Text(status.title)]);
  update($("commands"), status.has_controls ? commandsFor(status, status.is_live) : []);
  update($("warnings"), status.warnings.map((text) => cell("p", respelt(text))));
  const problems = [...new Set(status.problems)].filter((text) => !status.headline.text.includes(text));
  update($("problems"), problems.map((text) => cell("li", respelt(text))));
  $("details").hidden = !problems.length;
  Object.assign(document.querySelector("main"), { hidden: !status.curve, className: "" });
  if (!status.curve) return;
  showFigures(status);
  const { label } = status.headline;
  update($("strategies"), strategyCards(status, (status.ending || STANDSTILLS.includes(label)) && label));
  update($("symbol"), status.holdings.map(({ symbol }) => element("option", { value: symbol }, symbol)));
  showAccount(status);
  showFeed(status, status.ending && ["ended", "none"]);
  showTwin(status.twin);
  if (!status.has_controls || status.ending) removeButtons();
}

function removeButtons() {
  for (const each of document.querySelectorAll("[data-command]")) each.remove();
}

function showUnreachable() {
  if (latest?.ending) return;
  const since = answeredMs ? ` What is shown is from ${time(answeredMs).slice(11)}.` : "";
  const remedy = `It may still be trading if only this link is down. Check the link, then its process and log.${since}`;
  showHeadline({ level: "bad", label: "no answer", text: "The daemon does not answer.", remedy }, latest?.title ?? "tapewise");
  document.querySelector("main").className = "old";
  $("details").hidden = true;
  if (latest?.feed) {
    showFeed(latest, ["unknown", "wary"]);
    update($("strategies"), strategyCards(latest, "unknown"));
  }
  removeButtons();
}

async function get(path) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!reply.ok) throw new Error(reply.statusText);
  return reply.json();
}

async function refreshCharts() {
  const charts = latest?.curve && await get(`charts?${new URLSearchParams({ symbol: $("symbol").value })}`).catch(() => null);
  if (charts?.symbol !== $("symbol").value) return;
  showCharts(charts);
  showDecisions(charts);
}

async function poll() {
  const status = await get("status").catch(() => null);
  try {
    if (!status) return showUnreachable();
    show(status);
    if (!document.hidden) await refreshCharts();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

listenForCommands(show);
$("symbol").addEventListener("change", refreshCharts);
poll();
