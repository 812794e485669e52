// Shows a position, and turns clicks into one of its legal moves. It knows no game.

const ANYWHERE = "anywhere";
const board = document.getElementById("board");
const choices = document.getElementById("choices");
const targetNamed = (name) => board.querySelector(`[data-target="${CSS.escape(name)}"]`);

export function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

// `play` takes a move's text. Without it, the board is only to look at.
export function show(position, play, clicked = []) {
  const svg = new DOMParser().parseFromString(position.svg, "image/svg+xml").documentElement;
  board.replaceChildren(svg);
  choices.replaceChildren();
  if (position.last) light(position.last, "last");
  if (!play) return;
  if (targetNamed(ANYWHERE)) return offerAnywhere(play);

  const fitting = (targets) => position.legal.filter((move) => targets.every((x, n) => move.targets[n] === x));
  const choose = (targets) => {
    const [only, other] = fitting(targets);
    if (!other && only.targets.length === targets.length) play(only.move);
    else show(position, play, targets);
  };
  for (const move of position.legal) {  // another first target changes the choice
    if (move.targets.length) targetNamed(move.targets[0]).onclick = () => choose([move.targets[0]]);
  }
  for (const name of clicked) {
    targetNamed(name).classList.add("chosen");
    targetNamed(name).onclick = () => show(position, play);
  }
  for (const { move, name, targets } of fitting(clicked)) {
    const next = targets[clicked.length];
    if (next === undefined) choices.append(element("button", name, { onclick: () => play(move) }));
    else offer(targetNamed(next), clicked.length > 0, () => choose([...clicked, next]));
  }
}

// Returns what puts the light out.
export function light({ move, targets }, kind) {
  const lit = targetNamed(ANYWHERE) ? [ring(move)] : targets.map(targetNamed).filter(Boolean);
  lit.forEach((target) => target.classList.add(kind));
  return () => lit.forEach((target) => target.classList.remove(kind));
}

function offer(target, isNext, onclick) {
  target.classList.add("can");
  target.classList.toggle("next", isNext);
  target.setAttribute("role", "button");
  target.setAttribute("aria-label", target.dataset.target);
  const onkeydown = (event) => ["Enter", " "].includes(event.key) && onclick(event);
  Object.assign(target, { tabIndex: 0, onclick, onkeydown });
}

function offerAnywhere(play) {
  const target = targetNamed(ANYWHERE);
  target.classList.add("can");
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
