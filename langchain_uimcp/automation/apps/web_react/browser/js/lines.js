// Reads a document as lines of text. A table's row is one line, and each field is one with its value.
// The text of a line must not depend on which controls can be reached, or a dialog would seem to change the page.

const LINE_COST = 100,
  MAX_ICON_PX = 48;
const CELL = "td, th, [role$=cell], [role=columnheader], [role=rowheader]";
const URGENT = "[role=alert], [role=status], [aria-live=assertive]";
const TAG_REGIONS = {
  main: "main",
  nav: "navigation",
  aside: "sidebar",
  header: "header",
  footer: "footer",
  form: "form",
  table: "table",
  ul: "list",
  ol: "list",
  section: "section",
  article: "article",
  fieldset: "group",
};
const ROLE_REGIONS = new Map(
  Object.entries({
    ...Object.fromEntries(Object.values(TAG_REGIONS).map((role) => [role, role])),
    complementary: "sidebar",
    banner: "header",
    contentinfo: "footer",
    grid: "table",
    treegrid: "table",
    region: "section",
    tabpanel: "section",
    menu: "menu",
  }),
);

function fieldLine(view, node) {
  const kind = view.kind(node);
  const isToggle = kind === "checkbox" || kind === "radio";
  const row = isToggle && node.closest(ROW);
  const inRow = row
    ? cellsOf(row)
        .filter((cell) => cell !== view.name(node))
        .slice(0, 2)
        .join(" | ")
    : "";
  const text = (inRow && (!view.name(node) || row.matches("tr")) ? inRow : view.name(node)) || unnamed(node, kind)[0];
  if (isToggle) return { text, state: isChecked(node) ? "checked" : "unchecked" };
  if (kind === "file") return { text, value: [...(node.files ?? [])].map((file) => file.name).join(", ") };
  if (isSecret(node)) return { text, state: node.value ? "(hidden)" : "(empty)" };
  const hasOptions = node.localName === "select" || selectBehind(node) || view.role(node) === "listbox";
  return { text, value: clean(hasOptions ? chosenIn(node).join(", ") : valueOf(node)) };
}

// A list box shows its options without being opened.
function optionsLine(select, name) {
  const options = [...select.options].filter((option) => !option.hidden).map(optionName);
  const more = options.length > MAX_CHOICES ? ` (+${options.length - MAX_CHOICES} more)` : "";
  const start = fitsAnId(name) ? name.replace(/:$/, "") : `${name.split(" ", 3).join(" ")}…`;
  return { text: `${start} options`, value: options.slice(0, MAX_CHOICES).join(", ") + more };
}

// An icon is read where it is data: in a table's cell or at the size of text, and not as a part of a control.
function iconText(view, node, isInRow) {
  const isEmptyCell = isInRow && node.matches(CELL) && !node.textContent.trim();
  const label = iconLabel(node) || (isEmptyCell && unlabelledIcon(view, node));
  if (!label || !isVisible(node) || isSpinner(node) || lineage(node).some(view.kind)) return "";
  if (!isInRow && node.getBoundingClientRect().height > MAX_ICON_PX) return "";
  const beside = node.closest(CELL) ?? parentOf(node);
  return hasWords(folded(beside.innerText), folded(label)) ? "" : label;
}

function unlabelledIcon(view, cell) {
  return [...cell.querySelectorAll("*")].some((each) => view.kind(each) || iconLabel(each)) ? "" : iconOf(cell);
}

// An id has only the first few words of a name, so a longer one must stay in the text.
const fitsAnId = (text) => text.length <= 40 && text.split(/[^\p{L}\p{N}]+/u).filter(Boolean).length <= 5;

class LineReader {
  lines = [];
  run = "";
  controls = [];
  headings = [];
  tables = [];

  // `listed` maps each control that the reader learns of in another way to its spec. `budget` is in characters.
  constructor(view, listed, budget) {
    Object.assign(this, { view, listed, budget });
    this.modal = view.modal ?? view.dialogs.find((dialog) => dialog.matches("[aria-modal=true]"));
    for (const dialog of view.dialogs) this.readAll(dialog, { dialog: titleOf(dialog), regions: ["dialog"] });
    if (document.body) this.readAll(document.body, { regions: [], ...(this.modal && { behind: true }) });
    for (const table of this.tables) joinCells(table);
    this.lines = this.lines.filter((line) => line.text);
  }

  readAll(root, marks) {
    this.headings = [];
    this.read(root, { marks });
    this.end(marks);
    this.lines.at(-1)?.controls.push(...this.controls.splice(0));
  }

  add(line, marks) {
    const regions = [...marks.regions, ...this.headings.map(({ name }) => name)];
    this.lines.push({ ...marks, ...line, regions, controls: this.controls.splice(0) });
    this.budget -= LINE_COST + line.text.length + (line.value?.length ?? 0);
    return this.lines.at(-1);
  }

  take() {
    const text = clean(this.run);
    this.run = "";
    return text;
  }

  end(marks) {
    const text = this.take();
    const last = this.lines.at(-1);
    const isEcho = last?.state === "checked" && last.text === text;
    if (text) this.add({ text, label: isEcho || (!!marks.label && fitsAnId(text)) }, marks);
  }

  read(node, { marks, table, row }) {
    const { view } = this;
    const style = getComputedStyle(node);
    if (this.budget <= 0) return;
    if (style.display !== "contents" && !node.checkVisibility() && !node.labels?.length) return;
    const isShown = style.visibility === "visible" && style.display !== "none" && !view.isFoldedAway(node);
    const kind = view.kind(node);
    const spec = this.listed.get(node);
    const mention = () => spec && this.controls.push(spec.id ?? spec.label);
    if (kind && !PRESSED.includes(kind) && (view.role(node) !== "listbox" || node.localName === "select")) {
      const isDrawn =
        (isShown && isVisible(node)) || (node.matches("[type=checkbox], [type=radio], [type=file]") && visibleLabel(node));
      if (!isDrawn || node.matches("[aria-hidden=true]") || boxDrawnFor(node)) return;
      if (!row) this.end(marks);
      mention();
      const field = fieldLine(view, node);
      const last = this.lines.at(-1);
      if (!row && "value" in field && last?.text === field.text && !("value" in last || last.state)) last.label = true;
      const fields = view.role(node) === "listbox" ? [field, optionsLine(node, field.text)] : [field];
      if (row) row.fields.push(...fields);
      else for (const each of fields) this.add({ ...each, label: false }, marks); // it may stand inside its label
      return;
    }
    if (kind === "select" && !row && isShown && view.name(node) && !ownersOfList(view, node).length) {
      this.end(marks);
      this.add({ ...fieldLine(view, node), label: false }, marks);
    }
    if (node.matches(`${NO_TEXT}, [aria-hidden=true] > legend`)) return;
    const icon = isShown ? iconText(view, node, !!row) : "";
    if (icon) this.run += ` ${icon} `;
    if (icon && !node.matches(CELL)) return;
    // Buttons in a column with no header are the row's actions, and not its data.
    if (row && kind && kind !== "link" && table.header?.[row.cells.length] === "") return mention();
    const isAlone = kind !== "link" || view.text(node) === view.text(parentOf(node));
    const isLabel = node.control && isVisible(boxDrawnFor(node.control) ?? node.control);
    const region = row ? [] : regionOf(node);
    const isRow = !row && view.role(node) === "row" && !node.querySelector("tr, [role=row]");
    const apart = (kind && isAlone) || isLabel || isRow || !isInline(style) || node.localName === "br";
    if (apart && row) this.run += " ";
    else if (apart) this.end(marks);
    mention();

    const inner = { marks: this.marksIn(node, marks, region), table, row };
    if (!row && apart && (isLabel || (spec?.locator.name && spec.kind !== "form" && isAlone))) inner.marks.label = true;
    if (region[0] === "table" || (isRow && !table)) this.tables.push((inner.table = { rows: [] }));
    if (isRow) inner.row = { cells: [], fields: [] };
    if (!row && isShown && node.matches(HEADING)) this.enterHeading(node);
    const { headings } = this;
    for (const child of childrenOf(node)) {
      if (child.nodeType === Node.TEXT_NODE && isShown) this.run += child.data;
      if (child.nodeType === Node.ELEMENT_NODE && !view.dialogs.includes(child)) this.read(child, inner);
    }
    if (row && node.matches(CELL) && !node.querySelector(CELL)) row.cells.push(this.take());
    else if (isRow) this.endRow(node, inner);
    else if (apart && row) this.run += " ";
    else if (apart) this.end(inner.marks);
    if (region.length && region[0] !== "header") this.headings = headings;
  }

  marksIn(node, marks, region) {
    const inner = { ...marks, regions: region.length ? [...marks.regions, ...region] : marks.regions };
    if (node.matches(URGENT)) inner.urgent = true;
    if (inner.behind && (inner.urgent || floatsOver(node, this.modal))) delete inner.behind;
    return inner;
  }

  enterHeading(node) {
    const level = Number(attribute(node, "aria-level") || node.localName[1]) || 2;
    const name = asName(contentOf(node));
    if (name) this.headings = [...this.headings.filter((heading) => heading.level < level), { level, name }];
  }

  endRow(node, { marks, table, row }) {
    const rest = this.take();
    const cells = rest ? [...row.cells, rest] : row.cells;
    const isHeader = !!node.closest("thead") || ![...node.children].some((cell) => cell.matches("td, [role$=cell]"));
    if (isHeader && cells.some(Boolean) && row.cells.length) table.header = cells;
    const line = cells.some(Boolean) && this.add({ text: cells.join(" | ") }, marks);
    const fields = row.fields.map((field) => this.add(field, marks));
    if (line) table.rows.push({ line, fields, cells, header: table.header });
  }
}

const ownersOfList = (view, list) =>
  view.nodes.filter((node) => view.role(node) === "combobox" && listsOwnedBy(node).includes(list));

// The role of a part of the page, and its name if it has one.
function regionOf(node) {
  const role = ROLE_REGIONS.get(attribute(node, "role")) ?? TAG_REGIONS[node.localName];
  if (typeof role !== "string") return [];
  const caption = node.querySelector(":scope > :is(caption, legend)");
  return [role, statedName(node) || (caption && asName(contentOf(caption)))].filter(Boolean);
}

// An empty cell keeps its place, so that values stay under their headers. A column with nothing in it is left out.
function joinCells({ rows }) {
  const used = memo((width) => {
    const alike = rows.filter(({ cells }) => cells.length === width);
    return Array.from({ length: width }, (_, column) => alike.some(({ cells }) => cells[column]));
  });
  const joined = (cells) => clean(cells.filter((_, column) => used(cells.length)[column]).join(" | "));
  for (const { line, fields, cells, header } of rows) {
    line.text = joined(cells);
    if (header) for (const each of [line, ...fields]) each.header = joined(header);
  }
}
