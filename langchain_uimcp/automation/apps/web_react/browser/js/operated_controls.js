// Works out which controls a step would operate, under every locator that they have, without operating them.

const POPUP_ITEM = "[role=option], [role=menuitem], [role=menuitemradio], [role=menuitemcheckbox], [role=treeitem]";
const GROUP = "[role=radiogroup], [role=tablist], [role=listbox]";
const SCROLL_KEY = /^(Arrow\w+|Home|End|Page(Up|Down))$/;
const EDIT_KEY = /^((Shift\+)?(.|Space|Backspace|Delete)|(Control|Meta)\+([acvxyz]|Backspace|Delete))$/iu;
const IDLE_KEY = /^((Shift\+)?Tab|Escape|Shift|Control|Alt|Meta)$/;

const isSubmitter = (node) => !!node.form && ["submit", "image"].includes(node.type);
const isOpaque = (node) => node.matches("iframe, frame, object, embed");
// `form.elements` leaves out image buttons.
const defaultButton = (form) => allNodes().find((node) => node.form === form && isSubmitter(node));

function hasHandler(node) {
  const props = node[Object.keys(node).find((key) => key.startsWith("__reactProps"))] ?? {};
  return !!node.onclick || Object.keys(props).some((key) => /^on(Click|DoubleClick|Mouse|Pointer)/.test(key));
}

// Each item of `controls` is the nodes of one control. Those in `around` may get the event too.
class Reach {
  controls = [];
  around = [];
  isUnsure = false;

  click(node) {
    const path = lineage(node);
    const hit = path.find((each) => kindOf(each) || each.control || isPointedAt(each) || hasHandler(each)) ?? node;
    const control = hit.control ?? hit.closest("label")?.control ?? hit;
    const main = kindOf(hit) ? hit : control;
    const nodes = [main, hit, ...(main.labels ?? [])];
    if (isSubmitter(main)) (defaultButton(main.form) === main ? nodes : this.around).push(main.form);
    this.controls.push(nodes);
    this.around.push(...[...path, ...lineage(main)].filter((each) => roleOf(each) !== "form"));
    // A wrapper with no name of its own passes its clicks on to the one control in it.
    const inner = kindOf(main) ? [] : [...main.querySelectorAll("*")].filter(kindOf);
    const isWrapper = isPointedAt(main) || hasHandler(main);
    if (isWrapper && inner.length === 1 && !main.matches(ROW)) this.around.push(inner[0]);
    if (main.matches(POPUP_ITEM)) this.around.push(...ownersOf(main));
    this.isUnsure ||= isOpaque(node);
  }

  // Enter in a field submits its form. Without a form, a script may press a button beside the field.
  enter(field) {
    const active = field.getRootNode().getElementById(attribute(field, "aria-activedescendant"));
    if (active) this.click(active);
    const button = field.form && defaultButton(field.form);
    if (field.form && field.localName === "input") return button ? this.click(button) : this.controls.push([field.form]);
    const buttonsIn = (box) => [...box.querySelectorAll("*")].filter((each) => kindOf(each) === "button");
    const isOwnBox = (box) => [...box.querySelectorAll("*")].every((each) => each === field || kindOf(each) !== "input");
    const box = lineage(field).slice(1, 5).find((each) => buttonsIn(each).length);
    if (field.form) this.around.push(field.form, ...(button ? [button] : []));
    else if (box && isOwnBox(box) && !box.querySelector(ROW)) this.around.push(...buttonsIn(box));
  }

  key(key) {
    const node = focused() ?? document.body;
    const kind = kindOf(node);
    const [isEnter, isSpace] = [/^(Numpad)?Enter$|^[\r\n]$/.test(key), /^(Space| )$/.test(key)];
    if (IDLE_KEY.test(key)) return;
    if (kind === "input" && (isEnter || EDIT_KEY.test(key) || SCROLL_KEY.test(key))) {
      this.controls.push([node]);
      return isEnter && this.enter(node);
    }
    if (kind && (isEnter || isSpace)) {
      this.click(node);
      const isField = node.matches("input:not([type=submit], [type=button], [type=image], [type=reset]), select");
      return isEnter && (isField || node.hasAttribute("aria-activedescendant")) && this.enter(node);
    }
    if (SCROLL_KEY.test(key) && !isOpaque(node)) return this.move(node);
    if (node !== document.body) this.click(node);
    this.isUnsure = true; // the app may have made any other key a shortcut for any control
  }

  // Arrow keys choose another member of a group, and only scroll elsewhere.
  move(node) {
    const isPeer = (each) => each.type === "radio" && each.name === node.name && each.form === node.form;
    const members = node.type === "radio" ? allNodes().filter(isPeer) : (node.closest(GROUP)?.querySelectorAll("*") ?? []);
    for (const each of members) if (kindOf(each)) this.click(each);
    if (kindOf(node) === "select" || roleOf(node) === "slider") this.click(node);
  }

  type(text) {
    const node = focused() ?? document.body;
    if (kindOf(node) !== "input") return this.key("");
    this.controls.push([node]);
    if (/[\r\n]/.test(text)) this.enter(node);
    this.isUnsure ||= node.localName === "input" && /[\r\n]./s.test(text); // the focus may move on the way
  }

  point([x, y]) {
    let node = document.elementFromPoint(x, y);
    for (let inner; (inner = node?.shadowRoot?.elementFromPoint(x, y)) && inner !== node; ) node = inner;
    if (node) this.click(node);
  }

  field(node) {
    this.controls.push([node, ...(node.labels ?? [])]);
  }

  // The control that `locate` found.
  located({ kind, enter, option }) {
    if (kind === "form") this.controls.push([control, defaultButton(control) ?? control]);
    else if (kind === "input") this.controls.push([control]);
    else {
      this.click(control);
      this.controls[0].push(control);
      if (target !== control) this.around.push(...lineage(target).filter((each) => control.contains(each)));
      const inner = kind === "select" ? null : controlAtMiddle(target);
      if (inner) this.click(inner);
    }
    if (enter) this.enter(control);
    if (option !== undefined) this.around.push(...optionsOf(control).filter((each) => folded(optionName(each)) === folded(option)));
  }
}

// The mouse presses the middle of a node, where it may have a control of its own.
function controlAtMiddle(node) {
  const { x, y, width, height } = node.getBoundingClientRect();
  const holds = (box) => box.left <= x + width / 2 && x + width / 2 < box.right && box.top <= y + height / 2 && y + height / 2 < box.bottom;
  return [...node.querySelectorAll("*")].findLast((each) => kindOf(each) && holds(each.getBoundingClientRect()));
}

function ownersOf(item) {
  const lists = lineage(item).map((each) => each.id);
  const named = (node) => `${attribute(node, "aria-controls")} ${attribute(node, "aria-owns")}`.match(/\S+/g) ?? [];
  const owns = (node) => attribute(node, "aria-expanded") === "true" || named(node).some((id) => lists.includes(id));
  return allNodes().filter((node) => roleOf(node) === "combobox" && owns(node));
}

// `how` names a method of Reach.
function reach([how, given]) {
  const found = new Reach();
  found[how](given);
  const operated = new Set(found.controls.flat());
  const nodes = new Set([...operated, ...found.around]);
  // A key or a form can operate a control that the mouse cannot get at.
  const view = new View();
  const isReachable = view.isReachable;
  view.isReachable = (node) => nodes.has(node) || isReachable(node);
  view.controls = view.nodes.filter((node) => view.kind(node) && view.isReachable(node));
  const takesEvents = (node) => view.kind(node) || view.role(node) === "form" || isPointedAt(node) || hasHandler(node);
  const matches = memo((spec) => view.candidates(spec));
  const namesOf = (node) => {
    if (!document.body?.contains(node) && !node.getRootNode().host) return [];
    const fits = (spec) => matches(spec).includes(node) && (!isVague(spec.locator) || takesEvents(node));
    const live = node !== document.body && isLive(view, node) ? specsOf(view, node) : [];
    return [...config.specs.filter(fits), ...live].map((spec) => {
      const alike = matches(spec);
      const cells = alike.length > 1 ? (rowsOf(alike)[alike.indexOf(node)] ?? []) : [];
      const row = cells.find((cell) => /\p{L}/u.test(cell)) ?? cells[0];
      return { ...(spec.id ? { id: spec.id } : { live: spec }), row };
    });
  };
  return {
    controls: found.controls.map((group) => [...new Set(group)].flatMap(namesOf)),
    around: [...nodes].filter((node) => !operated.has(node)).map(namesOf),
    is_unsure: found.isUnsure,
  };
}
