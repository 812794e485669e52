// Keeps a game's record, and asks the server for everything else.

import { element, light, show } from "./board.js";

const PAUSE_MS = 400;  // between moves that are only watched
const $ = (id) => document.getElementById(id);
const setup = await (await fetch("setup")).json();
const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(2);

let game, seed = setup.seed;
let record = [];  // of {move, name, side, analysis}, where only an agent's move has an analysis
let shown = 0;  // how many of those moves the board has had
let current = new AbortController();

const playerOf = (side) => $(`player-${side}`).value.trim().replace(/^you$/i, "");
const sideName = (side) => setup.games[game].sides[side];

// Whatever the user does ends what was under way, a search on the server included.
async function act(action) {
  current.abort();
  const { signal } = (current = new AbortController());
  $("error").textContent = "";
  document.body.ariaBusy = "true";
  try {
    await action(signal);
  } catch (error) {
    if (signal.aborted) return;
    $("error").textContent = error instanceof TypeError ? "The server has stopped." : error.message;
  }
  if (!signal.aborted) document.body.ariaBusy = "false";
}

async function ask(route, signal, played, more = {}) {
  const body = JSON.stringify({ game, seed, moves: played.map(({ move }) => move), ...more });
  const response = await fetch(route, { method: "POST", body, signal });
  const answer = await response.json().catch(() => ({ error: "The server failed; see its terminal." }));
  signal.throwIfAborted();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

async function pause(signal) {
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  signal.throwIfAborted();
}

// Shows the record up to a move. At its end, agents play on until a person is to move.
async function goTo(ply, signal) {
  for (;;) {
    const position = await ask("position", signal, record.slice(0, ply));
    draw(position, ply);
    const agent = playerOf(position.side);
    if (ply < record.length || position.outcome !== null || !agent) return;
    const paused = playerOf(1 - position.side) && pause(signal);
    const [analysis] = await Promise.all([ask("analysis", signal, record, { agent }), paused]);
    const { side } = position;
    ply = record.push({ ...analysis, side, analysis: { ...analysis, side } });
  }
}

function draw(position, ply) {
  const { side, outcome } = position;
  const play = (move) => act(async (signal) => {
    const before = record.slice(0, ply);
    const { last } = await ask("position", signal, [...before, { move }]);
    record = [...before, { ...last, side }];
    await goTo(record.length, signal);
  });
  shown = ply;
  show(position, outcome === null && !playerOf(side) && play);
  $("status").textContent = status(position, ply === record.length);
  $("hint").disabled = outcome !== null || Boolean(playerOf(side));
  $("hint").onclick = () => act((signal) => hint(side, signal));
  $("undo").disabled = lastOwnMove() < 0;
  $("back").disabled = ply === 0;
  $("forward").disabled = ply === record.length;
  $("replay").disabled = record.length === 0;
  Object.assign($("ply"), { max: record.length, value: ply });
  $("moves").replaceChildren(...record.map(({ name }, n) => element("li", name, {
    ariaCurrent: n + 1 === ply ? "step" : null,
    onclick: () => act((signal) => goTo(n + 1, signal)),
  })));
  if (ply === record.length) $("moves").scrollTop = $("moves").scrollHeight;
  drawAnalysis(record[ply - 1]?.analysis, "Before its move, ");
}

function status({ side, outcome }, isLatest) {
  if (outcome !== null) return outcome ? `${sideName(outcome > 0 ? 0 : 1)} wins` : "Draw";
  return `${sideName(side)} ${playerOf(side) && isLatest ? "is thinking…" : "to move"}`;
}

function drawAnalysis(analysis, preface) {
  $("analysis").hidden = !analysis;
  if (!analysis) return;
  const { analyst, side, top } = analysis;
  $("value").textContent = `${preface}${analyst} saw ${signed(top[0].value)} for ${sideName(side)}. A win is +1.`;
  $("top").replaceChildren(...top.map((move) => {
    const row = element("tr", "", { onmouseenter: () => (row.onmouseleave = light(move, "shown")) });
    const cells = [move.name, `${Math.round(100 * move.share)}%`, signed(move.value)];
    row.append(...cells.map((text) => element("td", text)));
    return row;
  }));
}

async function hint(side, signal) {
  const agent = playerOf(1 - side) || setup.games[game].agents[0];
  const analysis = await ask("analysis", signal, record.slice(0, shown), { agent });
  drawAnalysis({ ...analysis, side }, "Here, ");
  $("top").firstChild.onmouseenter();
}

const lastOwnMove = () => record.slice(0, shown).findLastIndex(({ side }) => !playerOf(side));

function undo(signal) {
  record = record.slice(0, lastOwnMove());
  return goTo(record.length, signal);
}

async function replay(signal) {
  for (let ply = 0; ply < record.length; ply++) {
    await goTo(ply, signal);
    await pause(signal);
  }
  await goTo(record.length, signal);
}

function chooseGame(players = []) {
  const { sides, rules, agents } = setup.games[(game = $("game").value)];
  const chosen = players.length === 2 ? players : ["", players[0] ?? agents[0]];
  sides.forEach((name, side) => {
    $(`side-${side}`).textContent = name;
    $(`player-${side}`).value = chosen[side];
  });
  $("agents").replaceChildren(...["you", ...agents].map((agent) => element("option", agent)));
  const set = Object.entries(rules).map((rule) => rule.join(" = ")).join(", ");
  $("rules").textContent = set && `Rules: ${set}`;
  newGame();
}

function newGame() {
  record = [];
  $("board").replaceChildren();
  $("choices").replaceChildren();
  $("status").textContent = "Loading… A game is compiled on first use.";
  act((signal) => goTo(0, signal));
}

$("game").append(...Object.keys(setup.games).map((name) => element("option", name, { value: name })));
$("game").value = setup.game;
$("game").onchange = () => chooseGame();
$("setup").onsubmit = (event) => {
  event.preventDefault();
  seed += 1;
  newGame();
};
for (const side of [0, 1]) $(`player-${side}`).onchange = () => act((signal) => goTo(shown, signal));
$("undo").onclick = () => act(undo);
$("replay").onclick = () => act(replay);
$("back").onclick = () => act((signal) => goTo(Math.max(0, shown - 1), signal));
$("forward").onclick = () => act((signal) => goTo(Math.min(record.length, shown + 1), signal));
$("ply").oninput = () => act((signal) => goTo($("ply").valueAsNumber, signal));
chooseGame(setup.players);
