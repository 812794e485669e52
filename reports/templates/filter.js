// Turns the text of a table's filter into a test of its rows.
//
// A word is looked for anywhere in a row. `name=a,b` and `name>4` are about one column, and compare
// with its cells as they are shown. What is not understood throws a FilterError.

class FilterError extends Error {}

const plain = (text) => text.toLowerCase().replace(/[\s_-]+/g, "");
const COMPARISON = /^(.*?)(<=|>=|!=|==|=|<|>)(.*)$/s;
const SIGNS = { "<": (gap) => gap < 0, ">": (gap) => gap > 0, "<=": (gap) => gap <= 0, ">=": (gap) => gap >= 0 };
const AMOUNT = /^([-+−]?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:e[-+]?\d+)?)\s*(%|[km]?wh)?$/i;
const UNITS = { "": 1, "%": 0.01, wh: 1e-6, kwh: 1e-3, mwh: 1 };  // in those of a cell's data-n

function parseAmount(text) {
  const [, digits, unit = ""] = text.match(AMOUNT) ?? [];
  return digits && { number: Number(digits.replace("−", "-").replaceAll(",", "")), unit: unit.toLowerCase() };
}

const inBaseUnit = ({ number, unit }) => Number((number * UNITS[unit]).toPrecision(15));
const shownAmount = (cell) => parseAmount(cell.textContent.split(" to ")[0]);
const valueOf = (cell) => (shownAmount(cell) ? inBaseUnit(shownAmount(cell)) : Number(cell.dataset.n));

// Returns `text` as a value of the numeric `cells`. With no unit, it has theirs.
function wantedValue(text, cells, heading) {
  const amount = parseAmount(text);
  if (!amount) throw new FilterError(`“${text}” is not a number`);
  const units = [...new Set(cells.map((cell) => cell.textContent.match(/(%|[kM]?Wh)$/)?.[0].toLowerCase()).filter(Boolean))];
  const isEnergy = (unit) => unit.endsWith("wh");
  if (amount.unit && !(units.length && isEnergy(amount.unit) === isEnergy(units[0]))) {
    throw new FilterError(`${heading} is not in ${text.replace(/^[^%a-z]*/i, "")}`);
  }
  if (!amount.unit && units.length > 1) throw new FilterError(`${heading} has several units; write one, as in ${text}Wh`);
  const isShare = units[0] === "%" && amount.number < 1;  // 0.8 is 80%
  return inBaseUnit({ ...amount, unit: amount.unit || (isShare ? "" : (units[0] ?? "")) });
}

function columnTest(head, rows, sign, text) {
  const [cellOf, heading] = [(row) => row.cells[head.cellIndex], head.textContent];
  const [cells, isNumeric] = [rows.map(cellOf), head.classList.contains("n")];
  if (!text) throw new FilterError(`${heading} ${sign} needs a value`);
  if (sign in SIGNS) {
    if (!isNumeric) throw new FilterError(`${heading} holds no numbers`);
    const wanted = wantedValue(text, cells, heading);
    return (row) => SIGNS[sign](valueOf(cellOf(row)) - wanted);
  }
  const isShown = (value) => cells.some((cell) => plain(cell.textContent) === plain(value));
  const hasValue = (value) => cells.some((cell) => valueOf(cell) === value);
  // 4,100 is a list, unless a cell has that number. Nobody lists 000.
  const isOneNumber = isNumeric && parseAmount(text) && (/,0/.test(text) || hasValue(wantedValue(text, cells, heading)));
  if (isNumeric && /^0,0\d/.test(text)) throw new FilterError(`write ${text.replace(",", ".")}`);
  const values = isShown(text) || isOneNumber ? [text] : text.split(",");
  if (!isNumeric && !values.some(isShown)) throw new FilterError(`no ${heading} is “${text}”; quote a value that has spaces`);
  const tests = values.map((value) => {
    const isExact = cells.some((cell) => cell.textContent === value);  // 1m is not 1M
    if (!isNumeric || (isShown(value) && !parseAmount(value))) {
      return (cell) => (isExact ? cell.textContent === value : plain(cell.textContent) === plain(value));
    }
    const wanted = wantedValue(value, cells, heading);
    return (cell) => valueOf(cell) === wanted;
  });
  return (row) => tests.some((matches) => matches(cellOf(row))) !== (sign === "!=");
}

// A heading is named in full, or without its brackets.
function headNamed(name, heads) {
  const named = (shorten) => heads.find((head) => plain(shorten(head.textContent)) === plain(name));
  return heads.find((head) => head.textContent === name) ?? named((x) => x) ?? named((x) => x.split(" (")[0]);
}

function parseFilter(text, heads, rows) {
  const tidy = (outside) => outside
    .replace(/\s(and|&&?)\s|,\s*(?=[^\s,<>=!]+\s*[<>=!])|\.\s*$/gi, " ")  // all must hold anyway
    .replace(/\s*([<>=,]|!(?==))\s*/g, "$1")
    .replace(/(\d)\s+(%|[km]?wh\b)/gi, "$1$2");
  const parts = text.replace(/[“”]/g, '"').replace(/≥/g, ">=").replace(/≤/g, "<=").replace(/≠/g, "!=").split('"');
  const joined = parts.map((part, at) => (at % 2 ? part : tidy(part))).join('"');
  const words = (joined.match(/(?:"[^"]*"?|[^\s"])+/g) ?? []).map((word) => word.replaceAll('"', ""));
  const tests = [];
  while (words.length) {  // from the end, since a heading may take the words before its sign
    const word = words.pop();
    const [, name, sign, value] = word.match(COMPARISON) ?? [];
    const headFrom = (start) => headNamed([...words.slice(start), name].join(" "), heads);
    // The longest heading is tried first.
    const start = sign ? [...words.keys(), words.length].find(headFrom) : undefined;
    const holds = (row) => [...row.cells].some((cell) => cell.textContent.toLowerCase().includes(word.toLowerCase()));
    if (start !== undefined) {
      tests.push(columnTest(headFrom(start), rows, sign, value));
      words.length = start;
    } else if (/^(or|not|\|+)$/i.test(word)) throw new FilterError(`for “${word}”, write name=a,b or name!=a`);
    else if (rows.some(holds)) tests.push(holds);
    else throw new FilterError(sign ? `there is no column “${name}”` : `no cell has “${word}”`);
  }
  return (row) => tests.every((holds) => holds(row));
}
