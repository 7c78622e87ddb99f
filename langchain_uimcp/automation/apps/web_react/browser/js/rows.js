// Tells the matches of one locator apart by the rows that they stand in.

const ROW = "tr, li, article, [role=row], [role=listitem]";
const EMPHASIS = "mark, b, strong, em, u"; // a search may highlight half a word, which is not a cell

function splitsWord(node) {
  const [before, after] = [node.previousSibling, node.nextSibling].map((each) => each?.data ?? "");
  const text = node.matches(EMPHASIS) ? node.textContent : "";
  return areOneWord(before.at(-1), text[0]) || areOneWord(text.at(-1), after[0]);
}

function cellsOf(row) {
  const cells = [];
  const read = (node) => {
    const own = [...node.childNodes].filter((child) => child.nodeType === Node.TEXT_NODE);
    const whole = own.some((child) => child.data.trim()) && !node.querySelector("button, textarea, select");
    if (node.matches("input, textarea")) cells.push(kindOf(node) === "input" && !isSecret(node) ? node.value : "");
    else if (!node.matches(NO_TEXT)) {
      const run = [...node.childNodes].filter((child) => own.includes(child) || (child.matches && splitsWord(child)));
      const hasOwn = own.some((child) => child.data.trim());
      const text = (hasOwn ? run : []).map((child) => child.textContent).join("");
      cells.push(whole ? (node.innerText ?? node.textContent) : text);
      for (const child of node.children) {
        if (getComputedStyle(child).display !== "none" && !(hasOwn && splitsWord(child))) read(child);
      }
    }
  };
  read(row);
  return [...new Set(cells.map(clean).filter(Boolean))].slice(0, 40);
}

// For each node, the pieces of text in its row.
function rowsOf(nodes) {
  const held = new Map();
  for (const each of nodes.flatMap(lineage)) held.set(each, (held.get(each) ?? 0) + 1);
  return nodes.map((node) => {
    const alone = lineage(node).filter((each) => each === node || held.get(each) === 1);
    const listed = alone.find((each) => each.matches(ROW));
    if (listed || nodes.length > 1) return cellsOf(listed ?? alone.at(-1));
    // The only match: its row must not grow until it takes in the text of other rows.
    const buttons = (each) => [node, ...each.querySelectorAll("button")].flatMap(cellsOf);
    const hasText = (each, labels = buttons(each)) => cellsOf(each).some((cell) => !labels.includes(cell));
    return cellsOf(alone.find((each) => hasText(each)) ?? node);
  });
}

// The one name of each control that is named after its row: "Select Apple" and "Select Pear" are both "Select".
function columnNames(view) {
  const names = new Map();
  const parents = new Set();
  const lists = memo(() => new Map());
  for (const node of view.nodes) {
    const kind = view.kind(node);
    if (kind === "link") names.set(node, rowHeaderLinkName(node));
    const row = ["checkbox", "radio"].includes(kind) && node.closest(ROW);
    if (!row || node.closest("thead, th:not([scope=row]), [role=columnheader]") || !view.name(node)) continue;
    const place = `${kind} ${[...row.querySelectorAll("*")].filter((each) => view.kind(each) === kind).indexOf(node)}`;
    const columns = lists(row.parentElement);
    parents.add(row.parentElement);
    if (!columns.has(place)) columns.set(place, []);
    columns.get(place).push(node);
  }
  for (const list of parents) {
    const columns = [...lists(list).values()];
    const shared = columns.map((nodes) => sharedName(view, nodes));
    columns.forEach((nodes, at) => {
      const isDistinct = shared.indexOf(shared[at]) === shared.lastIndexOf(shared[at]);
      if (isDistinct) for (const node of nodes) names.set(node, shared[at]);
    });
  }
  return names;
}

function rowHeaderLinkName(link) {
  const cell = link.closest("tbody th");
  if (cell?.querySelectorAll("a[href]").length !== 1) return "";
  const header = asName(cell.closest("table").tHead?.rows[0]?.cells[cell.cellIndex]?.textContent);
  return header && `${header} link`;
}

// What the names of a column's controls have in common, without their rows' text. Empty if they are not one control.
function sharedName(view, nodes) {
  const names = nodes.map(view.name);
  if (nodes.length > 1 && new Set(names).size === 1) return "";
  const splits = nodes.map((node, at) => aroundRowText(names[at], node.closest(ROW)));
  const echoes = splits.map((parts) => parts.length > 1);
  // A first row that is unlike the rest may be a header, whose box ticks them all.
  if (!echoes[0] && echoes.slice(1).every(Boolean)) return "";
  const starts = splits.map(([start]) => start.split(" "));
  const differs = starts[0].findIndex((word, at) => starts.some((words) => words[at] !== word));
  const start = starts[0].slice(0, differs < 0 ? undefined : differs).join(" ");
  const end = splits.every((parts) => parts[1] === splits[0][1]) ? (splits[0][1] ?? "") : "";
  return clean(`${start} ${end}`).replace(/^[\p{P}\s]+|[\p{P}\s]+$/gu, "");
}

// The words of a name before and after the longest text of its row that it repeats, or else the whole name.
function aroundRowText(name, row) {
  for (const cell of cellsOf(row).toSorted((one, other) => other.length - one.length)) {
    const at = name.lastIndexOf(cell);
    const [before, after] = [name.slice(0, at), name.slice(at + cell.length)];
    if (at < 0 || areOneWord(before.at(-1), cell[0]) || areOneWord(cell.at(-1), after[0])) continue;
    return [before.trim(), after.trim()];
  }
  return [name];
}

// The places of the rows that `row` can mean. Text is whole cells: one, neighbours, or several with | between them.
function placesOf(rows, row) {
  if (typeof row === "number") return [row > 0 ? row - 1 : rows.length + row].filter((place) => rows[place]);
  const hasRun = (cells, text) =>
    cells.some((_, start) => cells.some((_, last) => last >= start && cells.slice(start, last + 1).join(" ") === text));
  const parts = row.split("|").map(folded).filter(Boolean);
  const tests = [
    (cells) => cells.includes(clean(row)),
    (cells) => cells.map(folded).includes(folded(row)),
    (cells) => parts.length > 0 && parts.every((part) => hasRun(cells.map(folded), part)),
    // The number of a numbered list, as in "3. Desk lamp", is no part of the record's name.
    (cells) => cells.some((cell) => folded(cell).replace(/^\d+[.)] /, "") === folded(row)),
  ];
  return firstFilled(tests.map((test) => () => [...rows.keys()].filter((place) => test(rows[place]))));
}

function firstFilled(searches) {
  for (const search of searches) {
    const found = search();
    if (found.length) return found;
  }
  return [];
}
