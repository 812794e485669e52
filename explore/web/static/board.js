// Shows a position, and turns clicks into one of its legal moves. It knows no game.

const ANYWHERE = "anywhere";
const board = document.getElementById("board");
const choices = document.getElementById("choices");
const spotNamed = (name) => board.querySelector(`[data-spot="${CSS.escape(name)}"]`);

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
  if (spotNamed(ANYWHERE)) return offerAnywhere(play);

  const fitting = (spots) => position.legal.filter((move) => spots.every((x, n) => move.spots[n] === x));
  const choose = (spots) => {
    const [only, other] = fitting(spots);
    if (!other && only.spots.length === spots.length) play(only.move);
    else show(position, play, spots);
  };
  for (const move of position.legal) {  // another first spot changes the choice
    if (move.spots.length) spotNamed(move.spots[0]).onclick = () => choose([move.spots[0]]);
  }
  for (const name of clicked) {
    spotNamed(name).classList.add("chosen");
    spotNamed(name).onclick = () => show(position, play);
  }
  for (const { move, name, spots } of fitting(clicked)) {
    const next = spots[clicked.length];
    if (next === undefined) choices.append(element("button", name, { onclick: () => play(move) }));
    else offer(spotNamed(next), clicked.length > 0, () => choose([...clicked, next]));
  }
}

// Returns what puts the light out.
export function light({ move, spots }, kind) {
  const lit = spotNamed(ANYWHERE) ? [ring(move)] : spots.map(spotNamed).filter(Boolean);
  lit.forEach((spot) => spot.classList.add(kind));
  return () => lit.forEach((spot) => spot.classList.remove(kind));
}

function offer(spot, isNext, onclick) {
  spot.classList.add("can");
  spot.classList.toggle("next", isNext);
  spot.setAttribute("role", "button");
  spot.setAttribute("aria-label", spot.dataset.spot);
  const onkeydown = (event) => ["Enter", " "].includes(event.key) && onclick(event);
  Object.assign(spot, { tabIndex: 0, onclick, onkeydown });
}

function offerAnywhere(play) {
  const spot = spotNamed(ANYWHERE);
  spot.classList.add("can");
  spot.onclick = ({ clientX, clientY }) => {
    const { x, y, width, height } = spot.getBBox();
    const at = new DOMPoint(clientX, clientY).matrixTransform(spot.getScreenCTM().inverse());
    const shares = [(at.x - x) / width, (at.y - y) / height];
    play(shares.map((share) => Math.min(1, Math.max(0, share)).toFixed(3)).join(","));
  };
}

function ring(point) {
  const spot = spotNamed(ANYWHERE);
  const [across, down] = point.split(",").map(Number);
  const { x, y, width, height } = spot.getBBox();
  const circle = document.createElementNS(spot.namespaceURI, "circle");
  const geometry = { class: "point", fill: "none", cx: x + across * width, cy: y + down * height, r: 15 };
  Object.entries(geometry).forEach(([key, value]) => circle.setAttribute(key, value));
  spot.after(circle);
  return circle;
}
