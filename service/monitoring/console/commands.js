// The buttons. The token goes only in a header, which no other site can make a browser send.
import { $, element } from "./dom.js";

const TOKEN = "tapewise-token";
let asked = null;

// A command has a `label`, an `action` and its `terms`. One that moves money also has a `question` and a `consequence`.
export const button = (command, kind) => element("button", { class: kind, "data-command": JSON.stringify(command) }, command.label);

export function listenForCommands(onStatus) {
  async function send(command, token) {
    const terms = Object.entries(command.terms).filter(([, value]) => value);
    let reply, answer;
    try {
      reply = await fetch(`control/${command.action}?${new URLSearchParams(terms)}`, { method: "POST", headers: { "X-Tapewise-Token": token } });
      answer = await reply.json();
    } catch {
      return ask(command, "The daemon did not answer, so this may or may not have been done. Check the line at the top.");
    }
    if (reply.status === 401) sessionStorage.removeItem(TOKEN);
    else sessionStorage.setItem(TOKEN, token);
    if (!reply.ok) return ask(command, `Refused: ${answer.error}`);
    $("dialog").close();
    onStatus(answer);
  }

  document.addEventListener("click", (event) => {
    if (!event.target.dataset.command) return;
    const command = JSON.parse(event.target.dataset.command), token = sessionStorage.getItem(TOKEN);
    if (token && !command.question) send(command, token);
    else ask(command);
  });
  $("cancel").addEventListener("click", () => $("dialog").close());
  $("dialog").addEventListener("close", () => { $("token").value = ""; });
  $("dialog").addEventListener("submit", (event) => {
    event.preventDefault();
    const token = sessionStorage.getItem(TOKEN) ?? $("token").value.trim();
    if (!/^[ -~]+$/.test(token)) return ask(asked, "Enter the token. It is one line of plain text.");
    $("confirm").disabled = true;
    send(asked, token);
  });
}

function ask(command, refusal = "") {
  asked = command;
  $("question").textContent = command.question ?? command.label;
  $("consequence").textContent = command.consequence ?? "";
  $("confirm").textContent = command.label;
  $("confirm").disabled = false;
  $("refusal").textContent = refusal;
  $("token-field").hidden = Boolean(sessionStorage.getItem(TOKEN));
  if (!$("dialog").open) $("dialog").showModal();
}
