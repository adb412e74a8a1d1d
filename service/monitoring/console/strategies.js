// The account's commands, and a card for each strategy and challenger.
import { button } from "./commands.js";
import { cell, element, figures } from "./dom.js";
import { number, quantity, signed, significant, words } from "./format.js";

const LEVELS = { running: "good", halted: "bad", failed: "bad", challenging: "none", finished: "none", stopped: "none" };

function holdings(positions) {
  const held = Object.entries(positions).filter(([, size]) => size), rest = held.length - 3;
  const listed = held.slice(0, 3).map(([symbol, size]) => `${size > 0 ? "+" : ""}${quantity(size)} of ${symbol}`);
  return listed.join(", ") + (rest > 0 ? ` and ${rest} more` : "") || "flat";
}

// `own` is a strategy's figures or, with no name, the account's.
export function commandsFor(own, isLive, name) {
  const whom = name ?? "all trading", terms = { name }, orders = isLive ? "real orders" : "paper orders";
  const held = holdings(own.positions ?? {});
  return [
    own.restriction && button({
      label: "Accept", action: "resume", terms: { name, accept: own.restriction },
      question: `Accept restriction ${own.restriction}, and resume ${whom}?`,
      consequence: `The cause: ${own.risk_reason}. Check the account first. It will send ${orders} again.`,
    }, "danger"),
    own.paused && !own.restriction && !own.failure && button({
      label: "Resume", action: "resume", terms, question: `Resume ${whom}?`, consequence: `It will send ${orders} again.`,
    }, "good"),
    !own.paused && button({ label: "Pause", action: "pause", terms }),
    button({
      label: "Flatten", action: "flatten", terms, question: `Flatten ${name ?? "the whole account"}?`,
      consequence: `It pauses, and closes its positions at the market with ${orders}. Now: ${held}.`,
    }, "danger"),
  ].filter(Boolean);
}

function card(name, own, facts, ...rest) {
  const state = own.state === "challenging" ? `challenges ${own.challenges}` : words(own.state);
  const why = own.failure ?? own.risk_reason;
  return element("article", { class: own.challenges && "challenger", "data-name": name },
    element("div", { class: "heading" }, element("h3", {}, `${name} `, element("small", {}, own.policy)), cell("span", [state, LEVELS[own.state] ?? "wary"])),
    element("dl", {}, ...figures([...facts, ["Fills", number(own.fills)], ["Position", holdings(own.positions)]])),
    why && cell("p", [why, own.failure ? "bad" : "wary"]), ...rest);
}

function challengerCard(name, own, status) {
  const { lead, minutes, evidence, evidence_needed: needed, is_better: isBetter, has_stopped: hasStopped } = own.comparison;
  const takes = `takes over ${holdings(status.strategies[own.challenges].positions)}, and ${own.challenges} goes on trading on paper.`;
  const strength = evidence > 1e6 ? "over a million" : significant(evidence, 2);
  const verdict = hasStopped && !isBetter ? `The paper copy of ${own.challenges} has stopped. Challenge again to compare them afresh.`
    : `Evidence that it is better: ${strength}, after ${number(minutes)} min. ${isBetter ? "That is enough." : `It needs ${needed}.`}`;
  const command = own.is_former_champion && !isBetter
    ? button({ label: "Roll back", action: "rollback", terms: { name: own.challenges }, question: `Go back to ${name}?`, consequence: `It ${takes}` })
    : button({
      label: isBetter ? "Promote" : "Promote anyway", action: "promote", terms: { name, force: !isBetter },
      question: `Promote ${name}${isBetter ? "" : " with no evidence that it is better"}?`, consequence: `It ${takes}`,
    }, isBetter && "good");
  return card(name, own, [["Paper PnL", signed(own.pnl)], ["Lead", signed(lead)]],
    element("progress", { max: Math.log(needed), value: Math.log(Math.max(evidence, 1)), "aria-label": "Evidence" }),
    cell("p", [verdict, isBetter ? "good" : "none"]), element("div", { class: "buttons" }, command));
}

// `overall` stands in for "running" while that would mislead, such as when the exchange is gone.
export function strategyCards(status, overall) {
  const shown = (own) => overall && ["running", "challenging"].includes(own.state) ? { ...own, state: overall } : own;
  const all = Object.entries(status.strategies).map(([name, own]) => [name, shown(own)]);
  const isAlone = all.filter(([, own]) => !own.challenges).length === 1;
  return all.map(([name, own]) => own.challenges ? challengerCard(name, own, status) : card(name, own, [["PnL", signed(own.pnl)]],
    (!isAlone || own.restriction) && element("div", { class: "buttons" }, ...commandsFor(own, status.is_live, name))));
}
