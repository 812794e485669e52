// Sorts and filters the tables, and draws a trial's diagnostics. The page reads well without it.
"use strict";

const FIRST_ROWS = 500; // a browser is slow to lay out more

function element(tag, text, attributes = {}, space = "http://www.w3.org/1999/xhtml") {
  const made = document.createElementNS(space, tag);
  made.textContent = text;
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function asButton(cell, onClick) {
  cell.replaceChildren(element("button", cell.textContent, { type: "button" }));
  cell.addEventListener("click", onClick);
}

const plain = (text) => text.toLowerCase().replace(/[\s_-]+/g, "");

// A word is looked for anywhere in a row. `name=value` and `name>4` are about one column.
function condition(word, headings) {
  const [, name, sign, wanted] = word.match(/^(.+?)(<=|>=|!=|=|<|>)(.+)$/) ?? [];
  const column = name ? headings.indexOf(plain(name)) : -1;
  if (column < 0) {
    const text = word.toLowerCase();
    return (row) => [...row.cells].some((cell) => cell.textContent.toLowerCase().includes(text));
  }
  return (row) => {
    const cell = row.cells[column];
    let gap = plain(cell.textContent) === plain(wanted) ? 0 : NaN;
    if (gap !== 0 && cell.dataset.n) {
      const amount = parseFloat(wanted);
      const isPercentage = wanted.endsWith("%") || (cell.textContent.endsWith("%") && amount > 1);
      gap = cell.dataset.n - (isPercentage ? amount / 100 : amount).toPrecision(6);
    }
    return { "=": gap === 0, "!=": gap !== 0, "<": gap < 0, ">": gap > 0, "<=": gap <= 0, ">=": gap >= 0 }[sign];
  };
}

// What is unknown comes last, whichever way the column is sorted.
function ordering(column, isNumeric, direction) {
  const words = new Intl.Collator("en", { numeric: true });
  const key = (row) => (isNumeric ? row.cells[column].dataset.n : row.cells[column].textContent);
  return (first, second) => {
    const [a, b] = [key(first), key(second)];
    return !a || !b ? !a - !b : direction * (isNumeric ? a - b : words.compare(a, b));
  };
}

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
  const { groups, trials } = JSON.parse(figure.querySelector("script").textContent);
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

function enliven(figure) {
  const [body, input, count] = ["tbody", "input", "output"].map((tag) => figure.querySelector(tag));
  const [rows, heads] = [[...body.rows], [...figure.querySelectorAll("th")]];
  const headings = heads.map((head) => plain(head.textContent));
  const more = element("button", "Show all", { type: "button" });
  let most = input ? FIRST_ROWS : Infinity;

  function refresh() {
    const words = input?.value.replace(/\s*(<=|>=|!=|=|<|>)\s*/g, "$1").match(/\S+/g) ?? [];
    const conditions = words.map((word) => condition(word, headings));
    const kept = rows.filter((row) => conditions.every((holds) => holds(row)));
    const shown = new DocumentFragment();
    body.replaceChildren();
    for (const row of kept.slice(0, most)) shown.append(row);
    body.append(shown);
    more.hidden = kept.length <= most;
    if (count) count.value = `${kept.length} of ${rows.length} rows${more.hidden ? "" : `; the first ${most} are shown`}`;
  }

  heads.forEach((head, column) =>
    asButton(head, () => {
      const isRising = head.getAttribute("aria-sort") !== "ascending";
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", isRising ? "ascending" : "descending");
      rows.sort(ordering(column, head.classList.contains("n"), isRising ? 1 : -1));
      refresh();
    }),
  );
  more.addEventListener("click", () => {
    most = Infinity;
    refresh();
  });
  input?.addEventListener("input", refresh);
  count?.after(more);
  if (figure.querySelector("script")) addCharts(figure, rows);
  refresh();
}

document.querySelectorAll("figure.table").forEach(enliven);
