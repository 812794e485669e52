// Keeps a game's record, and asks the server for everything else.
//
// Whatever the user does changes `state` at once. `refresh` then brings the page up to that state,
// and only another refresh stops it, so no request can undo the effect of another.

import { load, save } from "./address.js";
import { element, light, show } from "./board.js";

const WATCHING_MS = 400;  // between moves that are only watched
const STOPPED = "The game cannot go on";
const $ = (id) => document.getElementById(id);
const setup = await (await fetch("setup")).json();

let state;  // as address.js describes it
let position = null;  // the latest that the server gave for this game
let [isPaused, isReplaying] = [false, false];
let refreshing = new AbortController();
const setAside = {};  // the state in which each other game was left
const analyses = new Map();  // of agents' moves, by `keyOf`

const sideName = (side) => setup.games[state.game].sides[side];
const keyOf = (moves) => JSON.stringify([state.game, state.seed, moves]);
const isWatched = () => state.players.every(Boolean);

function change(changes, options) {
  const isOtherGame = ["game", "seed"].some((key) => key in changes && changes[key] !== state?.[key]);
  if (isOtherGame) [position, isPaused, isReplaying] = [null, false, false];
  if (state) setAside[state.game] = state;
  state = { ...state, ...changes };
  save(state, { canWait: Object.keys(changes).join() === "ply", ...options });
  refresh();
}

function goTo(ply) {
  isReplaying = false;
  change({ ply: Math.max(0, Math.min(ply, state.moves.length)) });
}

// A move that leaves the record begins a new entry of the browser's history, so Back has the old line.
function playLegal(move) {
  const { moves, ply } = state;
  isPaused = false;
  if (move === moves[ply]) goTo(nextOwnTurn());
  else change({ moves: [...moves.slice(0, ply), move], ply: ply + 1 }, { isNewEntry: ply < moves.length });
}

// A move that is not on the list, such as a typed one, changes nothing until the server has taken it.
function play(text) {
  const listed = position.legal.find(({ move, name }) => move === text || name === text);
  if (listed) return playLegal(listed.move);
  const { signal } = refreshing;
  busyWith(signal, async () => {
    const { record, refusal } = await ask("position", signal, { moves: [...state.moves.slice(0, state.ply), text] });
    if (refusal) throw new Error(refusal);
    playLegal(record.at(-1).move);
  });
}

function ownTurns() {
  const record = position?.record.slice(0, state.moves.length) ?? [];
  return record.flatMap(({ side }, ply) => (state.players[side] ? [] : [ply]));
}
const lastOwnTurn = () => ownTurns().findLast((ply) => ply < state.ply);
const nextOwnTurn = () => ownTurns().find((ply) => ply > state.ply) ?? state.moves.length;

async function ask(route, signal, more = {}) {
  const { game, seed, moves } = state;
  const body = JSON.stringify({ game, seed, moves, ...more });
  const response = await fetch(route, { method: "POST", body, signal }).catch(() => {
    throw Object.assign(new Error("The server has stopped."), { heading: STOPPED });
  });
  const answer = await response.json().catch(() => ({ error: "The server failed; see its terminal." }));
  signal.throwIfAborted();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

async function wait(signal) {
  await new Promise((resolve) => setTimeout(resolve, WATCHING_MS));
  signal.throwIfAborted();
}

// Runs `work`, and shows any error under a `heading`. Its end leaves the page at rest.
async function busyWith(signal, work, heading) {
  document.body.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (signal.aborted) return;
    $("error").textContent = error.message;
    if (heading) $("status").textContent = error.heading ?? heading;
  }
  if (!signal.aborted) document.body.ariaBusy = "false";
}

function refresh() {
  refreshing.abort();  // which also ends a search on the server
  const { signal } = (refreshing = new AbortController());
  drawWaiting();
  const work = async () => {
    await Promise.all([loadPosition(signal), ...[0, 1].map((side) => checkPlayer(side, signal))]);
    await goOn(signal);
  };
  busyWith(signal, work, STOPPED);
}

async function checkPlayer(side, signal) {
  try {
    if (state.players[side]) await ask("player", signal, { agent: state.players[side], moves: [] });
  } catch (error) {
    error.heading ??= `${sideName(side)} needs another player`;
    throw error;
  }
}

async function loadPosition(signal) {
  const found = await ask("position", signal, { ply: state.ply });
  const moves = found.record.map(({ move }) => move);  // an edited address may have illegal ones after these
  state = { ...state, moves, ply: Math.min(state.ply, moves.length) };
  position = { ...found, last: found.record[state.ply - 1] };
  draw();
  if (found.refusal) $("error").textContent = found.refusal;
}

// Shows the next move of a replay, or at the record's end has an agent move.
async function goOn(signal) {
  const { moves, ply, players, game } = state;
  if (ply === moves.length) isReplaying = false;
  if (isPaused) return;
  if (isReplaying) return wait(signal).then(() => change({ ply: ply + 1 }));
  if (ply < moves.length || position.outcome !== null || !players[position.side]) return;
  $("status").textContent = `${sideName(position.side)} is thinking…`;
  const isOpening = isWatched() && ply < setup.games[game].opening;
  const agent = isOpening ? "random" : players[position.side];
  const [analysis] = await Promise.all([ask("analysis", signal, { agent }), isWatched() && wait(signal)]);
  analyses.set(keyOf([...moves, analysis.move]), isOpening ? { ...analysis, agent: "The random opening" } : analysis);
  change({ moves: [...moves, analysis.move], ply: ply + 1 });
}

function hint() {
  const { signal } = refreshing;
  const agent = state.players[1 - position.side] || setup.games[state.game].agents[0];
  busyWith(signal, async () => {
    const analysis = await ask("analysis", signal, { agent, moves: state.moves.slice(0, state.ply) });
    drawAnalysis(analysis, "would play");
    light(analysis, "shown");
  });
}

// Draws all that follows from `state` alone, and takes no move until its position has come.
function drawWaiting() {
  const { sides, rules, agents } = setup.games[($("game").value = state.game)];
  sides.forEach((name, side) => {
    $(`side-${side}`).textContent = name;
    if ($(`player-${side}`) !== document.activeElement) $(`player-${side}`).value = state.players[side];
  });
  if ($("agents").dataset.game !== state.game) $("agents").replaceChildren(...["you", ...agents].map((x) => element("option", x)));
  $("agents").dataset.game = state.game;
  const set = Object.entries(rules).map((rule) => rule.join(" = ")).join(", ");
  $("rules").textContent = set && `Rules: ${set}`;
  $("error").textContent = "";
  $("hint").disabled = $("send").disabled = true;
  show(position ?? { drawings: [] });
  drawControls();
  if (position) return;
  $("status").textContent = "Loading… A game is compiled on first use.";
  ["notes", "guide", "moves"].forEach((id) => $(id).replaceChildren());
  drawAnalysis();
}

function draw() {
  const { side, outcome, notes, guide, legal } = position;
  const isOwnTurn = outcome === null && !state.players[side];
  show(position, isOwnTurn && play);
  if (!$("error").textContent) $("status").textContent = heading();
  const goal = guide.slice(0, state.moves.length < 2 ? 1 : 0);  // at the start, it stands by the board
  $("notes").replaceChildren(...[...goal, ...notes].map((note) => element("p", note)));
  $("guide").replaceChildren(...guide.slice(goal.length).map((paragraph) => element("p", paragraph)));
  $("legal").replaceChildren(...legal.slice(0, 300).map(({ move, name }) => element("option", name, { value: move })));
  $("hint").disabled = $("send").disabled = !isOwnTurn;
  drawControls();
  drawRecord();
  drawAnalysis(analyses.get(keyOf(state.moves.slice(0, state.ply))), "played");
}

function heading() {
  const [{ side, outcome }, { moves, ply }] = [position, state];
  if (outcome !== null) return outcome ? `${sideName(outcome > 0 ? 0 : 1)} wins` : "Draw";
  const place = ply < moves.length ? `, after move ${ply} of ${moves.length}` : "";
  return `${isPaused ? "Paused: " : ""}${sideName(side)} to move${place}`;
}

// Whether an agent would move, but for a pause or a look at an earlier position.
const isHeld = () => isPaused || (!isReplaying && state.ply < state.moves.length && Boolean(state.players[position?.side]));

function drawControls() {
  const { moves, ply } = state;
  $("undo").disabled = lastOwnTurn() === undefined;
  $("redo").disabled = $("forward").disabled = ply === moves.length;
  $("back").disabled = ply === 0;
  $("replay").disabled = moves.length === 0;
  $("pause").disabled = !(isHeld() || isReplaying || isWatched());
  $("pause").textContent = isHeld() ? "Go on" : "Pause";
  Object.assign($("ply"), { max: moves.length, value: ply });
}

// A move's element is kept for as long as the move is, or a click that had begun on it would be lost.
function drawRecord() {
  const [list, { record }] = [$("moves"), position];
  const kept = [...list.children].findIndex((item, n) => item.textContent !== record[n]?.name);
  if (kept >= 0) [...list.children].slice(kept).forEach((item) => item.remove());
  for (let n = list.children.length; n < record.length; n++) {
    const button = element("button", record[n].name, { tabIndex: -1, onclick: () => goTo(n + 1) });
    button.dataset.number = n + 1;
    const item = list.appendChild(element("li", ""));
    item.dataset.side = record[n].side;
    item.append(button);
  }
  [...list.children].forEach((item, n) => (item.ariaCurrent = n + 1 === state.ply ? "step" : null));
  if (state.ply === record.length && !list.matches(":hover")) list.scrollTop = list.scrollHeight;
}

function drawAnalysis(analysis, verb) {
  const signed = (value) => (value === null ? "too few visits" : (value < 0 ? "−" : "+") + Math.abs(value).toFixed(2));
  $("verdict").textContent = analysis ? `${analysis.agent} ${verb} ${analysis.name} for ${sideName(analysis.side)}.` : "";
  $("analysis").hidden = !analysis?.top.length;
  $("top").replaceChildren(...(analysis?.top ?? []).map((move) => {
    const row = element("tr", "", { onmouseenter: () => (row.onmouseleave = light(move, "shown")) });
    row.append(...[move.name, move.visits, signed(move.value)].map((text) => element("td", text)));
    return row;
  }));
}

function newGame(game, players = []) {
  const chosen = players.length === 2 ? players : ["", players[0] ?? setup.games[game].agents[0]];
  return { game, seed: setup.seed, players: chosen, moves: [], ply: 0 };
}

function openAddress() {
  const found = load();
  if (!found) return change(newGame(setup.game, setup.players));
  if (Object.hasOwn(setup.games, found.game)) {
    document.activeElement.blur();  // so that a player's box is filled in too
    return change(found);
  }
  change(newGame(setup.game, setup.players), { isNewEntry: true });
  $("error").textContent = `This server has no game ${found.game}.`;
}

$("game").append(...Object.keys(setup.games).map((name) => element("option", name, { value: name })));
$("game").onchange = ({ target: { value } }) => {
  change(setAside[value] ?? newGame(value), { isNewEntry: true });
};
$("new").onclick = () => change({ seed: state.seed + 1, moves: [], ply: 0 }, { isNewEntry: true });
for (const side of [0, 1]) {
  const box = $(`player-${side}`);
  box.onchange = () => change({ players: state.players.with(side, box.value.trim().replace(/^(you|me|human)$/i, "")) });
}
$("typing").onsubmit = (event) => {
  event.preventDefault();
  const text = $("typed").value.trim();
  if (text) play(text);
  $("typed").value = "";
};
$("undo").onclick = () => goTo(lastOwnTurn());
$("redo").onclick = () => goTo(nextOwnTurn());
$("hint").onclick = hint;
$("replay").onclick = () => {
  [isReplaying, isPaused] = [true, false];
  change({ ply: 0 });
};
$("pause").onclick = () => {
  isPaused = !isHeld();
  if (isPaused || isReplaying) refresh();
  else goTo(nextOwnTurn());
};
$("back").onclick = () => goTo(state.ply - 1);
$("forward").onclick = () => goTo(state.ply + 1);
$("ply").oninput = () => goTo($("ply").valueAsNumber);
window.onpopstate = openAddress;
openAddress();
