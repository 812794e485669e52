// Keeps a game in the page's address, so that it outlasts a reload and can be sent or gone back to.
// A game is {game, seed, players, moves, ply}: a person's player is "", and `ply` moves are shown.

const SETTLING_MS = 150;
let timer;

// A browser ignores a page that changes its address too often, so what `canWait` is saved once it settles.
export function save({ game, seed, players, moves, ply }, { isNewEntry = false, canWait = false }) {
  const lists = [...players.map((player) => ["player", player]), ...moves.map((move) => ["m", move])];
  const address = `#${new URLSearchParams([["game", game], ["seed", seed], ["ply", ply], ...lists])}`;
  const write = () => history[isNewEntry ? "pushState" : "replaceState"](null, "", address);
  clearTimeout(timer);
  if (canWait) timer = setTimeout(write, SETTLING_MS);
  else write();
}

// Returns null if the address has no game.
export function load() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const whole = (name, otherwise) => (/^\d{1,15}$/.test(fields.get(name)) ? Number(fields.get(name)) : otherwise);
  const [moves, [first = "", second = ""]] = [fields.getAll("m"), fields.getAll("player")];
  const ply = Math.min(whole("ply", Infinity), moves.length);
  return fields.has("game") ? { game: fields.get("game"), seed: whole("seed", 0), players: [first, second], moves, ply } : null;
}
