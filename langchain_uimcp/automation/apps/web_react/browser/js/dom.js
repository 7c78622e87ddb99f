// What one node is: its role, its name, and whether a person can reach it.
// This is not left to Playwright because a recording must name a control before the click changes the page.

const MAX_NAME = 200,
  MAX_CAPTION = 40;
const INPUT_ROLES = {
  button: "button",
  submit: "button",
  reset: "button",
  image: "button",
  checkbox: "checkbox",
  radio: "radio",
  number: "spinbutton",
  range: "slider",
  search: "searchbox",
  hidden: "",
  file: "file",
};
const TAG_ROLES = { button: "button", summary: "button", textarea: "textbox", form: "form", tr: "row" };
const KINDS = new Map(
  Object.entries({
    button: "button",
    tab: "button",
    treeitem: "button",
    link: "link",
    menuitem: "menu_item",
    option: "menu_item",
    checkbox: "checkbox",
    switch: "checkbox",
    menuitemcheckbox: "checkbox",
    radio: "radio",
    menuitemradio: "radio",
    textbox: "input",
    searchbox: "input",
    spinbutton: "input",
    slider: "input",
    combobox: "select",
    listbox: "select",
    file: "file",
  }),
);
const HEADING = "h1, h2, h3, h4, h5, h6, [role=heading]";
const NO_TEXT = "script, style, noscript, template, select, textarea, iframe, desc";

const clean = (text) =>
  (text ?? "")
    .replace(/[\u200b\u202a-\u202e\u2066-\u2069]/g, "")
    .replace(/\s+/g, " ")
    .trim();
const asName = (text) =>
  clean(text)
    .replace(/(?<=\S) ?\*$/, "")
    .slice(0, MAX_NAME); // a star marks a required field
const attribute = (node, name) => node.getAttribute(name) ?? "";
const parentOf = (node) => node.assignedSlot ?? node.parentElement ?? node.getRootNode().host ?? null;
const isInline = (style) => style.display === "inline" || style.display === "contents";

function childrenOf(node) {
  const assigned = node.localName === "slot" ? node.assignedNodes() : [];
  return assigned.length ? assigned : (node.shadowRoot ?? node).childNodes;
}

function lineage(node) {
  const nodes = [];
  for (; node; node = parentOf(node)) nodes.push(node);
  return nodes;
}

function allNodes(root = document) {
  const within = (node) => (node.shadowRoot ? [node, ...allNodes(node.shadowRoot)] : node);
  return [...root.querySelectorAll(root === document ? "body *" : "*")].flatMap(within);
}

function focused() {
  let node = document.activeElement;
  while (node?.shadowRoot?.activeElement) node = node.shadowRoot.activeElement;
  return node;
}

function roleOf(node) {
  if (selectBehind(node)) return "combobox";
  const role = markedRole(node);
  return SELECT_PARTS.includes(role) && drawnSelectAt(node) ? "" : role;
}

function markedRole(node) {
  const [stated] = attribute(node, "role").trim().split(/\s+/);
  if (stated) return stated;
  if (node.localName === "input") return INPUT_ROLES[node.type] ?? (node.list ? "combobox" : "textbox");
  if (node.localName === "select") return node.multiple || node.size > 1 ? "listbox" : "combobox";
  if (node.localName === "a") return node.hasAttribute("href") ? "link" : "";
  if (node.isContentEditable && !node.parentElement?.isContentEditable) return "textbox";
  return TAG_ROLES[node.localName] ?? "";
}

function kindOf(node) {
  const kind = KINDS.get(roleOf(node));
  const takesText = node.matches("input, textarea") || node.isContentEditable;
  if (kind === "select" && takesText && !node.readOnly) return "input";
  return kind === "input" && !takesText ? undefined : kind;
}

const isEndless = (animation) => animation.playState === "running" && animation.effect.getTiming().iterations === Infinity;
const isSpinner = (node) =>
  node.matches("progress, [role=progressbar], [role=status]") ||
  (!node.textContent.trim() && node.getAnimations().some(isEndless));

// A spinner's text may stand in it, or beside it for screen readers only.
function isSpinnerText(node) {
  const isBeside = [node.previousElementSibling, node.nextElementSibling].some((each) => each && isSpinner(each));
  return isSpinner(node) || (isBeside && node.getBoundingClientRect().width <= 1);
}

// `named` is the control whose name is wanted.
function contentOf(node, named = node, withSpinners = false) {
  let text = "";
  for (const child of childrenOf(node)) {
    if (child.nodeType === Node.TEXT_NODE) text += child.data;
    if (child.nodeType !== Node.ELEMENT_NODE || child === named) continue;
    if (child.matches(`${NO_TEXT}, input, [aria-hidden=true]`)) continue;
    const style = getComputedStyle(child);
    if (style.display === "none" && child.localName !== "title") continue;
    if (!withSpinners && isSpinnerText(child)) continue;
    const label = attribute(child, "aria-label") || attribute(child, "alt");
    const gap = label || !isInline(style) || child.localName === "br" ? " " : "";
    text += gap + (label || contentOf(child, named, withSpinners)) + gap;
  }
  return text;
}

// The name of a dialog or a region, which never comes from all of its text.
function statedName(node) {
  const ids = attribute(node, "aria-labelledby").split(/\s+/);
  const labels = ids.map((id) => node.getRootNode().getElementById(id)).filter(Boolean);
  return asName(labels.map((label) => contentOf(label)).join(" ")) || asName(attribute(node, "aria-label"));
}

// The short text that stands beside a field with no name, in a box that holds no other control.
function captionOf(node) {
  if (PRESSED.includes(kindOf(node)) || node.closest(ROW)) return "";
  for (const box of lineage(node).slice(1, 4)) {
    const isOther = (each) =>
      kindOf(each) && !node.contains(each) && !each.matches("[aria-hidden=true]") && !boxDrawnFor(each);
    if ([...box.querySelectorAll("*")].some(isOther)) break;
    const text = asName(contentOf(box, node));
    if (text) return text.length <= MAX_CAPTION ? text : "";
  }
  // Labels and fields may also alternate in one box.
  const before = node.previousElementSibling;
  const isCaption = before?.matches("label, span, p, dt") && !before.control && !before.querySelector("*");
  return isCaption && before.textContent.length <= MAX_CAPTION ? asName(before.textContent) : "";
}

function iconOf(node) {
  const icon = node.querySelector("svg[data-icon], svg[data-testid]")?.dataset;
  return asName(icon?.icon ?? icon?.testid).replace(/Icon$/, "");
}

// What a picture with no text says to a person.
function iconLabel(node) {
  if (node.matches("svg")) return asName(attribute(node, "aria-label") || node.querySelector("title")?.textContent);
  if (!node.matches("[role=img]") && (node.textContent.trim() || node.querySelector(":not(svg, svg *)"))) return "";
  return asName(attribute(node, "aria-label") || attribute(node, "alt") || attribute(node, "title"));
}

function nameOf(node) {
  if (selectBehind(node)) return drawnSelectName(node);
  const ids = attribute(node, "aria-labelledby").split(/\s+/);
  const isField = ["input", "select", "file"].includes(kindOf(node));
  // A select may be labelled by itself, but a name that held its value would not last.
  const isValue = (label) => isField && node.contains(label);
  const labels = ids.map((id) => node.getRootNode().getElementById(id)).filter((it) => it && !isValue(it));
  const textOf = (nodes) => asName([...nodes].map((label) => contentOf(label, node)).join(" "));
  const isButton = node.matches("input[type=button], input[type=submit], input[type=reset]");
  return (
    textOf(labels) ||
    asName(attribute(node, "aria-label")) ||
    textOf(node.labels ?? []) ||
    (isButton ? asName(node.value || node.type) : "") ||
    (isField || ["form", "row"].includes(roleOf(node)) ? "" : asName(contentOf(node))) ||
    asName(attribute(node, "alt") || attribute(node, "title") || attribute(node, "placeholder"))
  );
}

function isVisible(node) {
  if (!node.checkVisibility({ visibilityProperty: true })) return false;
  const hasArea = (each) => [...each.getClientRects()].some((box) => box.width > 0 && box.height > 0);
  return hasArea(node) || [...node.children].some(hasArea);
}

const isDisabled = (node) => (selectBehind(node) ?? node).matches(":disabled") || !!node.closest("[aria-disabled=true]");
const isChecked = (node) => (node.localName === "input" ? node.checked : attribute(node, "aria-checked") === "true");
const valueOf = (node) => (node.matches("input, textarea") ? node.value : node.innerText);
const visibleLabel = (node) => [...(node.labels ?? [])].find(isVisible);

// A "show password" button changes the field's type, so a field that was once secret stays so.
const secretFields = new WeakSet();
function isSecret(node) {
  if (node.matches("input[type=password], input[autocomplete*=password]")) secretFields.add(node);
  return secretFields.has(node);
}

// The selectors of the style rules that show something under the mouse, as if the mouse were everywhere.
function hoverSelectors() {
  const HOVER = /(?<!\\):hover/g;
  const selectors = [];
  const read = (rules, outer) => {
    for (const rule of rules) {
      const selector = rule.selectorText?.replaceAll("&", `:is(${outer})`) ?? outer;
      const shows = rule.style?.visibility === "visible" || (rule.style?.display && rule.style.display !== "none");
      if (shows && selector.match(HOVER)) selectors.push(selector.replace(HOVER, ":is(*)"));
      if (rule.cssRules) read(rule.cssRules, selector);
    }
  };
  for (const sheet of [...document.styleSheets, ...document.adoptedStyleSheets]) {
    try {
      read(sheet.cssRules, "");
    } catch {
      // A style sheet from another origin cannot be read.
    }
  }
  return `:is(${selectors.join(",")})`;
}

function showsOnHover(node, selectors) {
  const hidden = lineage(node).filter((each) => getComputedStyle(each).display === "none");
  if (hidden.length) return hidden.every((each) => each.matches(selectors));
  return getComputedStyle(node).visibility === "hidden" && !!node.closest(selectors);
}

const isOutside = (href) => !href.startsWith("javascript:") && !config.origins.includes(URL.parse(href)?.origin);
const hrefOf = (node) =>
  node.matches("a[href]") ? (URL.parse(attribute(node, "href"), node.baseURI)?.href ?? "") : "";
