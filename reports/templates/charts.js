// Draws a trial's diagnostics below the table of trials.

function chart([title, across], xs, ys) {
  const draw = (tag, text, attributes) => element(tag, text, attributes, "http://www.w3.org/2000/svg");
  const known = xs.map((x, at) => [x, ys[at]]).filter(([, y]) => y !== null);
  if (!known.length) return "";
  const [[x0, x1], [y0, y1]] = [0, 1].map((side) => {
    const values = known.map((point) => point[side]);
    return [Math.min(...values), Math.max(...values)];
  });
  const [left, right, top, bottom] = [48, 232, 28, 112];
  const share = (value, low, high) => (high > low ? (value - low) / (high - low) : 0.5);
  const place = ([x, y]) => [left + (right - left) * share(x, x0, x1), bottom - (bottom - top) * share(y, y0, y1)];
  const svg = draw("svg", "", { viewBox: "0 0 250 150", role: "img", "aria-label": title });
  svg.append(
    draw("text", title, { x: 0, y: 13, "font-weight": 600 }),
    draw("path", "", { d: `M${left - 5} ${top - 4}V${bottom + 5}H${right + 4}` }),
    ...[...new Set([y0, y1])].map((y) => draw("text", y, { x: left - 9, y: place([x0, y])[1] + 4, "text-anchor": "end" })),
    ...[...new Set([x0, x1])].map((x) => draw("text", x, { x: place([x, y0])[0], y: bottom + 18, "text-anchor": "middle" })),
    draw("text", across, { x: (left + right) / 2, y: bottom + 32, "text-anchor": "middle" }),
    draw("polyline", "", { points: known.map(place).join(" ") }),
    ...known.map(place).map(([cx, cy]) => draw("circle", "", { cx, cy, r: 2 })),
  );
  return svg;
}

function addCharts(figure, rows) {
  const { groups, trials } = dataOf(figure);
  const panel = figure.querySelector("details").appendChild(element("div", "", { class: "charts", "aria-live": "polite" }));
  for (const row of rows) {
    const trial = row.cells[0].textContent;
    if (!(trial in trials)) continue;
    asButton(row.cells[0], () => {
      rows.forEach((other) => other.classList.toggle("open", other === row));
      const charts = trials[trial].flatMap(([xs, ...series], group) =>
        series.map((ys, at) => chart([groups[group].titles[at], groups[group].across], xs, ys)),
      );
      panel.replaceChildren(element("h3", `Trial ${trial}`), ...charts);
      panel.scrollIntoView({ block: "nearest" });
    });
  }
}
