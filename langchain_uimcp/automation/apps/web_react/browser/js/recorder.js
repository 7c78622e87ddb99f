// Turns a person's input into steps. It runs in a world of its own, so the page cannot call `config.binding`.
// It listens only to what a script cannot cause: `click` and `submit`, or `input` alone, would not do.
//
// A step that is not final may be replaced by the next one with the same key, as each letter replaces a fill.

const DOUBLE_MS = 500,
  SHOWN_MS = 50,
  SLIP_PX = 6;
const FIELD_KEYS = ["Escape", "Tab", "Enter", "ArrowUp", "ArrowDown"];
const OPENING_KEYS = ["Enter", "Space", "ArrowUp", "ArrowDown"];
// The browser's own shortcuts. Where one leads is recorded as a step of its own.
const BROWSER_KEYS = /^(Alt\+(Arrow(Left|Right)|Home|d)|(Control|Meta)\+[lrtwnq[\]]|F(5|6|11|12))$/;
const NAVIGATION = "nav, [role=navigation], [role=menubar], [role=tablist]";
const prefix = Math.random();
let serial = 0,
  open = null,
  press = null,
  lastClick = null,
  typedInto = null,
  dropdown = null; // the open select that a script draws: its step, and what was visible before it opened
// What was typed, by the key of its step. Python adds what was typed in earlier documents.
const typed = (globalThis.typed ??= new Map());

const send = (message) => globalThis[config.binding]?.(JSON.stringify(message));
const builtin = (id, given) => ({ id, arguments: given });
const mouse = (action, { clientX, clientY }) =>
  builtin("_mouse", { action, x: Math.round(clientX), y: Math.round(clientY) });
const withArguments = (step, given) => ({ ...step, arguments: { ...step.arguments, ...given } });
const isNear = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) < SLIP_PX;

function finish(step, key = `${prefix}/${++serial}`) {
  open = null;
  send({ step, key, final: true });
}

function hold(step, about) {
  open = { key: `${prefix}/${++serial}`, ...about };
  send({ step, key: open.key });
}

function listen(type, handle) {
  const node = (event) => event.composedPath().find((each) => each.nodeType === Node.ELEMENT_NODE);
  addEventListener(type, (event) => event.isTrusted && node(event) && handle(event, node(event)), true);
}

const hasLetter = (text) => /\p{L}/u.test(text);
// The texts that a result may echo, latest first. A short number is in a row or a label by chance.
const typedTexts = () => [...typed.values()].filter((text) => hasLetter(text) || text.length > 2).reverse();

// Says which of a locator's matches is meant, by the same rule that a replay follows.
function rowFor(spec, nodes, node, clicked) {
  const isAlone = areOneTarget(nodes) && !spec.repeated;
  if (isAlone && !(PRESSED.includes(spec.kind) && node.closest(ROW))) return { arguments: {} };
  const rows = rowsOf(nodes),
    place = nodes.indexOf(node);
  const picksIt = (cell) => cell.length <= 80 && String(placesOf(rows, cell)) === String(place);
  const echo = spec.kind === "input" ? undefined : typedTexts().find(picksIt);
  if (echo) return { arguments: { row: echo }, echo };
  if (isAlone) return { arguments: {} };
  const isOwnLabel = (cell) => nodes.length === 1 && cell === nameOf(node) && !!kindOf(node);
  const cells = rows[place].filter((cell) => picksIt(cell) && !isOwnLabel(cell));
  const aimedAt = roleOf(node) === "row" ? cellsOf(clicked) : [];
  const text = cells.find((cell) => aimedAt.includes(cell)) ?? cells.find(hasLetter) ?? cells[0];
  return { arguments: text ? { row: text } : nodes.length > 1 ? { row: place + 1 } : {} };
}

// The typed text that a control's label repeats, if the control may be a result and not a fixed part of the page.
function echoIn({ kind, label, locator }, node) {
  const sendsForm = node.type === "submit" && [...(node.form ?? [])].some((each) => kindOf(each) === "input");
  if (!locator.name || ["input", "select"].includes(kind) || sendsForm || node.closest(NAVIGATION)) return undefined;
  const isListed = kind === "link" || !!node.closest(`${ROW}, [role=option]`);
  const isWhole = (text) => folded(label) === folded(text);
  const isPart = (text) => isListed && hasWords(folded(label), folded(text));
  return typedTexts().find(isWhole) ?? typedTexts().find(isPart);
}

function liveStep(view, node, { spec, nodes }, groups, clicked) {
  const isNamesake = (other) => other !== spec && folded(other.label) === folded(spec.label);
  const namesakes = groups.map((each) => each.spec).filter(isNamesake);
  const echo = areOneTarget(nodes) && echoIn(spec, node);
  const which = echo ? { arguments: {}, echo } : rowFor(spec, view.find(spec), node, clicked);
  return { live: spec, namesakes, url: location.href, ...which };
}

// The step for the nearest thing at or around a node that an element of one of these kinds stands for.
function stepAt(start, kinds, event) {
  const view = new View();
  const specs = config.specs.filter((spec) => kinds.includes(spec.kind) && spec.locator.event === event);
  const matches = memo((spec) => view.find(spec));
  const groups = event ? [] : liveSpecs(view, new Set());
  for (const node of lineage(start).filter((each) => document.body?.contains(each) || each.getRootNode().host)) {
    if (node === document.body) break;
    const own = specs.filter((spec) => matches(spec).includes(node));
    const fits = ({ spec, nodes }) => nodes.includes(node) && kinds.includes(spec.kind) && matches(spec).includes(node);
    const group = groups.find(fits);
    const known = own.find((each) => !isVague(each.locator)) ?? (group ? null : own[0]);
    const spec = known ?? group?.spec;
    if (spec) {
      const step = known
        ? { id: spec.id, ...rowFor(spec, matches(spec), node, start) }
        : liveStep(view, node, group, groups, start);
      if (spec.kind === "checkbox") step.arguments.checked = !isChecked(node);
      return { ...step, secret: isSecret(node) || !!spec.secret };
    }
    if (view.kind(node)) break;
  }
  return null;
}

const clickAt = (node) => stepAt(node, [...PRESSED, "checkbox", "radio"]);
const fieldAt = (node) => lineage(node).find((each) => kindOf(each) === "input");

// Opening a dropdown, and searching it, are no steps: a select step does both.
function openDropdown(control) {
  const step = stepAt(control, ["select"]);
  dropdown = step && { step, control, before: new Set(allNodes().filter(isVisible)) };
  return !!step;
}

const isInDropdown = (node) => !!dropdown && (!dropdown.before.has(node) || dropdown.control.contains(node));

// A drawn select may hold a search field, which is no control of its own.
function controlAt(node) {
  const control = lineage(node).find(kindOf);
  return (kindOf(control ?? node) === "input" && drawnSelectAt(node)) || control;
}

function choose(step, option) {
  dropdown = null;
  finish(withArguments(step, { option: optionName(option) }));
}

// Where a page does not mark the option under the keys, the select shows it once it is chosen.
function chooseShown({ step, control }) {
  const shown = () => clean(control.value ?? control.innerText);
  const last = shown();
  setTimeout(() => shown() !== last && finish(withArguments(step, { option: shown() })), SHOWN_MS);
}

// The option that Enter would choose.
function activeOption(node) {
  const option = node.getRootNode().getElementById(attribute(node, "aria-activedescendant")) ?? node;
  return roleOf(option) === "option" ? option : null;
}

// A field's suggestion is recorded as its whole text, typed and then clicked, so that one value gives both.
function takeSuggestion(option) {
  const text = optionName(option);
  startTyping(open.field);
  if (!open.fill) return;
  typed.set(open.key, text);
  finish(withArguments(open.fill, { text }), open.key);
}

// Returns whether a press only chose from the open dropdown, or did something that needs no step.
function pressInDropdown(node, control) {
  const { step, before } = dropdown;
  const isNew = !before.has(node);
  const isPlainItem = !control && isNew && !node.querySelector("[role=option]") && !!clean(node.textContent);
  if (isPlainItem || (control && roleOf(control) === "option")) {
    choose(step, control ?? node);
    return true;
  }
  if (isNew && (!control || kindOf(control) === "input")) return true; // its backdrop, scroll bar or search field
  dropdown = null;
  return false;
}

// The step is worked out as the button goes down, while the page is still as the person saw it.
listen("pointerdown", (event, node) => {
  press = null;
  if (event.button === 2) return finish(mouse("right", event));
  const labelled = node.closest("label")?.control;
  const control = controlAt(node) ?? labelled;
  const kind = control && kindOf(control);
  if (event.button !== 0 || control?.localName === "select" || (control && isDisabled(control))) return;
  if (dropdown && pressInDropdown(node, control)) return;
  if (control && roleOf(control) === "option") {
    const list = !open?.field && stepAt(control.closest("[role=listbox]") ?? control, ["select"]);
    if (open?.field && roleOf(open.field) === "combobox") takeSuggestion(control);
    else if (list && !clickAt(control)) return choose(list, control);
  }
  if (kind === "select" && openDropdown(control)) return;
  if (kind === "input") {
    // A click into a field is no step, unless a key that needs the focus follows it.
    if (open?.field !== control) open = { key: `${prefix}/${++serial}`, field: control, focus: mouse("click", event) };
    return;
  }
  const isSecond = lastClick && event.timeStamp - lastClick.timeStamp < DOUBLE_MS && isNear(event, lastClick);
  const step = clickAt(node) ?? (labelled && clickAt(labelled));
  const double = isSecond && (stepAt(node, PRESSED, "dblclick") ?? (!step && mouse("double", event)));
  lastClick = double ? null : event;
  if (double) finish(double, open?.click ? open.key : undefined);
  else press = { event, step, node: control ?? node };
});

listen("pointerup", (event, node) => {
  if (!press) return;
  const { event: down, step, node: pressed } = press;
  press = null;
  if (step && (isNear(down, event) || lineage(node).includes(pressed))) finish(step);
  else if (isNear(down, event)) hold(mouse("click", down), { click: true });
  else [mouse("down", down), mouse("up", event)].forEach((each) => finish(each));
});

function startTyping(field) {
  if (open?.field !== field) open = { key: `${prefix}/${++serial}`, field };
  open.fill ??= stepAt(field, ["input"]);
}

const filled = ({ fill, field }, more) => withArguments(fill, { text: fill.secret ? "" : valueOf(field), ...more });

listen("beforeinput", (_, node) => {
  typedInto = isInDropdown(node) ? null : fieldAt(node);
  if (typedInto) startTyping(typedInto);
});

listen("input", (event, node) => {
  if (node.localName === "select") {
    const step = open?.list === node ? open.step : stepAt(node, ["select"]);
    if (open?.list !== node) open = { key: `${prefix}/${++serial}`, list: node, step };
    const [option] = node.selectedOptions;
    return void (step && option && send({ step: withArguments(step, { option: optionName(option) }), key: open.key }));
  }
  const field = fieldAt(node);
  const wasPicked = !(event instanceof InputEvent); // a date, a slider, or a value that the browser filled in
  if (!field || (field !== typedInto && !wasPicked)) return;
  typedInto = null;
  startTyping(field);
  if (!open.fill) return;
  if (!open.fill.secret) typed.set(open.key, valueOf(field));
  send({ step: filled(open), key: open.key });
});

listen("keydown", (event, node) => {
  if (event.isComposing || ["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock", "Dead"].includes(event.key))
    return;
  const held = ["Control", "Alt", "Meta", "Shift"].filter((name) => event.getModifierState(name));
  const key = [...held, event.key === " " ? "Space" : event.key].join("+");
  const field = fieldAt(node);
  if (BROWSER_KEYS.test(key) || (node.localName === "select" && key !== "Tab")) return;
  const option = key === "Enter" && activeOption(node);
  if (isInDropdown(node)) {
    if (option) return choose(dropdown.step, option);
    if (key === "Enter") chooseShown(dropdown);
    if (["Enter", "Escape", "Tab"].includes(key)) dropdown = null;
    return;
  }
  const control = controlAt(node);
  if (control && kindOf(control) === "select" && OPENING_KEYS.includes(key) && openDropdown(control)) return;
  if (field) {
    const editsText = field.localName !== "input" || field.type !== "text";
    if (!FIELD_KEYS.includes(event.key) || (editsText && event.key.startsWith("Arrow") && roleOf(field) !== "combobox"))
      return;
    const cameBack = open?.field === field && [...typed.values()].includes(valueOf(field));
    if (key === "Enter" && cameBack) startTyping(field);
    if (key === "Enter" && open?.field === field && open.fill && field.localName === "input") {
      return finish(filled(open, { enter: true }), open.key);
    }
    if (open?.field === field && open.focus && !open.fill) finish(open.focus);
  }
  const presses = { button: ["Enter", "Space"], link: ["Enter"], checkbox: ["Space"], radio: ["Space"] }[kindOf(node)];
  finish((presses?.includes(key) && clickAt(node)) || builtin("_key", { key }));
});

listen("wheel", ({ deltaX, deltaY }) => {
  if (!open?.scrolled) open = { key: `${prefix}/${++serial}`, scrolled: { clientX: 0, clientY: 0 } };
  open.scrolled.clientX += deltaX;
  open.scrolled.clientY += deltaY;
  send({ step: mouse("scroll", open.scrolled), key: open.key });
});

// A move that the page makes follows from a step that is already recorded.
window.navigation?.addEventListener("navigate", (event) => {
  if (!event.isTrusted) return;
  const byPage = !event.userInitiated || !!event.sourceElement || !!event.formData;
  const isBack = event.navigationType === "traverse" && event.destination.index < navigation.currentEntry.index;
  if (!event.destination.sameDocument) send({ leaving: byPage });
  else if (!byPage) send({ went: event.destination.url, back: isBack });
});

if (document.readyState === "loading") {
  const { navigationType, from, entry } = window.navigation?.activation ?? {};
  send({ went: location.href, back: navigationType === "traverse" && entry.index < from?.index, loaded: true });
}
