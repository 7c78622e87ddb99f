// A script may hide a select and draw a box in its place. That box is one control, with the select's name and value.

const SELECT_PARTS = ["combobox", "listbox", "textbox", "searchbox"];
const MAX_PART_DEPTH = 6;

function isReplaced(node) {
  if (node?.localName !== "select" || node.tabIndex >= 0) return false;
  return node.matches("[aria-hidden=true], [hidden]") || node.getBoundingClientRect().width <= 2;
}

// The select that a box is drawn for. It stands just before the box, or inside it.
function selectBehind(box) {
  const WIDGET = "[role=combobox], [role=listbox]";
  const before = box.previousElementSibling;
  if (isReplaced(before) && !before.closest(WIDGET) && !box.querySelector("label, select") && !box.matches("input, select")) {
    if (box.matches(WIDGET) || box.querySelector(WIDGET)) return before;
  }
  const inner = box.matches(WIDGET) && box.querySelector("select");
  return inner && isReplaced(inner) ? inner : null;
}

// The drawn select that a node is, or is a part of.
function drawnSelectAt(node) {
  for (let depth = 0; node && depth <= MAX_PART_DEPTH; depth++, node = node.parentElement) {
    if (selectBehind(node)) return node;
  }
  return null;
}

function boxDrawnFor(select) {
  if (!isReplaced(select)) return null;
  return [select.nextElementSibling, drawnSelectAt(select)].find((box) => box && selectBehind(box) === select) ?? null;
}

// The select's own label may have been moved to a field in the box.
function drawnSelectName(box) {
  const fields = [selectBehind(box), ...box.querySelectorAll("input")];
  const labels = fields.flatMap((field) => [...(field.labels ?? [])]);
  const [label] = labels.map((each) => asName(contentOf(each, box)));
  return label || statedName(fields[0]) || asName(attribute(box, "aria-label"));
}

// The box may show the chosen values as options too, beside the select that it holds.
function drawnOptions(box) {
  const parts = [box, ...box.querySelectorAll("[aria-controls], [aria-owns]")];
  const lists = [box, ...parts.flatMap(listsOwnedBy)];
  const select = selectBehind(box);
  const holder = select.parentElement;
  const isChosenValue = (option) => holder !== box && box.contains(holder) && holder.contains(option);
  const options = new Set(lists.flatMap((list) => [...list.querySelectorAll("[role=option]")]));
  return [...options].filter((option) => isVisible(option) && !isChosenValue(option));
}

function listsOwnedBy(node) {
  const ids = `${attribute(node, "aria-controls")} ${attribute(node, "aria-owns")}`.split(/\s+/);
  return ids.map((id) => node.getRootNode().getElementById(id)).filter(Boolean);
}

// The names of the options that are chosen in a select or a list box.
function chosenIn(node) {
  const select = selectBehind(node) ?? node;
  return [...(select.selectedOptions ?? node.querySelectorAll("[role=option][aria-selected=true]"))].map(optionName);
}

// The field that narrows an open select's options, which may then be fetched.
function searchFieldOf(node) {
  const field = selectBehind(node) ? focused() : node;
  if (!field?.matches("input:read-write")) return null;
  const lists = [node, ...node.querySelectorAll("[aria-controls], [aria-owns]")].flatMap(listsOwnedBy);
  return node.contains(field) || listsOwnedBy(field).some((list) => lists.includes(list)) ? field : null;
}
