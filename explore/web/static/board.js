// Shows a position, and turns clicks and keys into one of its legal moves. It knows no game.

const ANYWHERE = "anywhere";
const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };
const [board, choices, prompt] = ["board", "choices", "prompt"].map((id) => document.getElementById(id));
const targetNamed = (name) => board.querySelector(`[data-target="${CSS.escape(name)}"]`);

export function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

// `play` takes a move's text. Without it, the board is only to look at.
export function show(position, play, clicked = []) {
  const hadFocus = [board, choices].some((each) => each.contains(document.activeElement));
  const parse = (drawing) => new DOMParser().parseFromString(drawing, "image/svg+xml").documentElement;
  board.replaceChildren(...position.drawings.map(parse));
  choices.replaceChildren();
  prompt.textContent = "";
  board.onkeydown = null;
  if (position.last) light(position.last, "last");
  if (play && targetNamed(ANYWHERE)) offerAnywhere(play);
  else if (play) offerMoves(position, play, clicked);
  // The board itself holds the focus while there is nothing on it to choose.
  board.tabIndex = -1;
  if (hadFocus) (board.querySelector("[tabindex='0']") ?? choices.firstChild ?? board).focus({ preventScroll: true });
}

// Returns what puts the light out.
export function light({ move, targets }, kind) {
  const lit = targetNamed(ANYWHERE) ? [ring(move)] : targets.map(targetNamed).filter(Boolean);
  lit.forEach((target) => target.classList.add(kind));
  return () => lit.forEach((target) => target.classList.remove(kind));
}

function offerMoves(position, play, clicked) {
  const fitting = (targets) => position.legal.filter((move) => targets.every((x, n) => move.targets[n] === x));
  const choose = (targets) => {
    const [only, other] = fitting(targets);
    if (!other && only.targets.length === targets.length) play(only.move);
    else show(position, play, targets);
  };
  const startAgain = () => show(position, play);
  for (const move of position.legal) {  // another first target changes the choice
    if (move.targets.length) targetNamed(move.targets[0]).onclick = () => choose([move.targets[0]]);
  }
  for (const name of clicked) {
    targetNamed(name).classList.add("chosen");
    targetNamed(name).onclick = startAgain;
  }
  for (const { move, name, targets } of fitting(clicked)) {
    const next = targets[clicked.length];
    if (next === undefined) {
      choices.append(element("button", name, { onclick: () => play(move) }));
    } else {
      targetNamed(next).classList.add("can", ...(clicked.length ? ["next"] : []));
      targetNamed(next).onclick = () => choose([...clicked, next]);
    }
  }
  const prompts = ["Choose one that is outlined.", "Choose where it goes.", "The move goes on: choose where next."];
  prompt.textContent = choices.firstChild ? "Choose a move below the board." : prompts[Math.min(clicked.length, 2)];
  offerKeys([...board.querySelectorAll(".can")], startAgain);
}

// Makes the board one stop for Tab, within which the arrow keys go round the `targets`.
function offerKeys(targets, onEscape) {
  const place = (target) => target.getBoundingClientRect();
  targets.sort((a, b) => Math.round(place(a).top - place(b).top) || place(a).left - place(b).left);
  const makeCurrent = (current) => targets.forEach((target) => (target.tabIndex = target === current ? 0 : -1));
  targets.forEach((target) => target.setAttribute("role", "button"));
  makeCurrent(targets[0]);
  board.onkeydown = (event) => {
    if (event.key in STEPS && targets.length) {
      const next = targets.at((targets.indexOf(event.target) + STEPS[event.key]) % targets.length);
      makeCurrent(next);
      next.focus();
    } else if (["Enter", " "].includes(event.key)) event.target.onclick?.();
    else if (event.key === "Escape") onEscape();
    else return;
    event.preventDefault();
  };
}

function offerAnywhere(play) {
  const target = targetNamed(ANYWHERE);
  target.classList.add("can");
  prompt.textContent = "Click anywhere on the board.";
  target.onclick = ({ clientX, clientY }) => {
    const { x, y, width, height } = target.getBBox();
    const at = new DOMPoint(clientX, clientY).matrixTransform(target.getScreenCTM().inverse());
    const shares = [(at.x - x) / width, (at.y - y) / height];
    play(shares.map((share) => Math.min(1, Math.max(0, share)).toFixed(3)).join(","));
  };
}

function ring(point) {
  const target = targetNamed(ANYWHERE);
  const [across, down] = point.split(",").map(Number);
  const { x, y, width, height } = target.getBBox();
  const circle = document.createElementNS(target.namespaceURI, "circle");
  const geometry = { class: "point", fill: "none", cx: x + across * width, cy: y + down * height, r: 15 };
  Object.entries(geometry).forEach(([key, value]) => circle.setAttribute(key, value));
  target.after(circle);
  return circle;
}
