// Names the points of a figure when they are pointed at, and draws a target line over a front.
//
// Both lie over the same image that the figure's files have. A point is [x, y, text], in shares of
// that image, and one on the front also has its strength. The front comes cheapest first.

const REACH_PIXELS = 30;
const percent = (share) => `${100 * share}%`;

function addMark(drawing, kind) {
  return drawing.appendChild(element("div", "", { class: kind, hidden: "" }));
}

function placeRing(ring, point) {
  ring.hidden = !point;
  if (point) Object.assign(ring.style, { left: percent(point[0]), top: percent(point[1]) });
}

function addNames(drawing, points) {
  const [ring, tip] = [addMark(drawing, "ring"), addMark(drawing, "tip")];
  const name = (point) => {
    placeRing(ring, point);
    tip.hidden = !point;
    if (!point) return;
    tip.textContent = point[2];
    tip.style.top = `calc(${percent(point[1])} + 1rem)`;
  };
  const nameNearest = ({ clientX, clientY }) => {
    const box = drawing.getBoundingClientRect();
    const gaps = points.map(([x, y]) => Math.hypot(box.x + x * box.width - clientX, box.y + y * box.height - clientY));
    const least = Math.min(...gaps);
    name(least < REACH_PIXELS && points[gaps.indexOf(least)]);
  };
  drawing.addEventListener("pointermove", nameNearest);
  drawing.addEventListener("pointerdown", nameNearest);
  drawing.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && name(null));
}

function addTarget(drawing, { points, panel: [left, top, right, bottom], y_limits, is_log, target }) {
  const [line, ring] = [addMark(drawing, "target-line"), addMark(drawing, "ring cheapest")];
  const [factor, scale] = [target.is_rate ? 100 : 1, is_log ? Math.log : (value) => value];
  const input = element("input", "", { type: "number", step: "any", autocomplete: "off" });
  const [label, verdict, control] = [element("label", "Target "), element("output", ""), element("p", "", { class: "target" })];
  label.append(input, target.is_rate ? " % " : " ");
  control.append(label, verdict);
  drawing.after(control);
  Object.assign(line.style, { left: percent(left), right: percent(1 - right) });

  function refresh() {
    const wanted = input.valueAsNumber / (input.valueAsNumber < 1 ? 1 : factor);  // 0.8 is 80%
    const depth = (scale(wanted) - scale(y_limits[0])) / (scale(y_limits[1]) - scale(y_limits[0]));
    const cheapest = points.find((point) => target.sign * (point[3] - wanted) >= -1e-12);
    line.hidden = !(depth >= 0 && depth <= 1);
    line.style.top = percent(top + depth * (bottom - top));
    placeRing(ring, cheapest);
    const absence = Number.isNaN(wanted) ? "Type one, to see the cheapest design for it." : "No design is expected to reach it.";
    verdict.value = cheapest ? `The cheapest to reach it is ${cheapest[2]}.` : absence;
  }

  if (target.start !== null) input.value = Number((factor * target.start).toPrecision(12));
  input.addEventListener("input", refresh);
  refresh();
}

for (const figure of document.querySelectorAll(".plots figure:has(script)")) {
  const [drawing, data] = [figure.querySelector(".drawing"), dataOf(figure)];
  if (data.target) addTarget(drawing, data);
  addNames(drawing, data.points);
}
