// Sorts, filters and saves the tables.

const FIRST_ROWS = 500; // a browser is slow to lay out more

// What is unknown comes last, whichever way the column is sorted.
function ordering(column, isNumeric, direction) {
  const words = new Intl.Collator("en", { numeric: true });
  const key = (row) => (isNumeric ? row.cells[column].dataset.n : row.cells[column].textContent);
  return (first, second) => {
    const [a, b] = [key(first), key(second)];
    return !a || !b ? !a - !b : direction * (isNumeric ? a - b : words.compare(a, b));
  };
}

// Text that a spreadsheet would run as a formula gets an apostrophe, as in the report's own files.
function saveRows(name, rows) {
  const field = (cell) => {
    const isFormula = !cell.dataset.n && /^[-=+@\t\r]/.test(cell.textContent);
    return `"${isFormula ? "'" : ""}${cell.textContent.replaceAll('"', '""')}"`;
  };
  const lines = rows.map((row) => `${[...row.cells].map(field).join(",")}\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  element("a", "", { href, download: `${name}-filtered.csv` }).click();
}

function enlivenTable(figure) {
  const [body, input, count] = ["tbody", "input", "output"].map((tag) => figure.querySelector(tag));
  const [rows, heads] = [[...body.rows], [...figure.querySelectorAll("th")]];
  const [more, save] = ["Show all", "Save these rows"].map((text) => element("button", text, { type: "button" }));
  let [kept, most] = [rows, input ? FIRST_ROWS : Infinity];

  function refresh() {
    let refusal = "";
    try {
      kept = rows.filter(parseFilter(input?.value ?? "", heads, rows));
    } catch (error) {
      if (!(error instanceof FilterError)) throw error;
      [kept, refusal] = [[], `Not understood: ${error.message}.`];
    }
    body.replaceChildren(...kept.slice(0, most));
    [more.hidden, save.hidden] = [kept.length <= most, !kept.length];
    if (!count) return;
    count.value = refusal || `${kept.length} of ${rows.length} rows${more.hidden ? "" : `; the first ${most} are shown`}`;
    count.classList.toggle("refused", Boolean(refusal));
  }

  heads.forEach((head, column) => {
    for (const { cells } of figure.querySelector("[class*=too-wide]") ? rows : []) {  // for when rows wrap
      cells[column].dataset.heading = head.textContent;
      cells[column].classList.toggle("design", head.classList.contains("design"));
    }
    asButton(head, () => {
      const isRising = head.getAttribute("aria-sort") !== "ascending";
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", isRising ? "ascending" : "descending");
      rows.sort(ordering(column, head.classList.contains("n"), isRising ? 1 : -1));
      refresh();
    });
  });
  more.addEventListener("click", () => {
    most = Infinity;
    refresh();
  });
  save.addEventListener("click", () => saveRows(figure.id.replace("table-", ""), [heads[0].parentNode, ...kept]));
  if (input) {
    input.value = history.state?.[figure.id] ?? "";  // as it was before Back or a reload
    input.addEventListener("input", () => {
      refresh();
      history.replaceState({ ...history.state, [figure.id]: input.value }, "");
    });
    count.after(more, save);
  }
  if (figure.querySelector("script")) addCharts(figure, rows);
  refresh();
}

document.querySelectorAll("figure.table").forEach(enlivenTable);
