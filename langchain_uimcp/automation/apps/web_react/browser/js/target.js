// Chooses the one node to act on. What Python calls is at the end.

let target = null,
  control = null;

function locate([spec, row]) {
  const view = new View();
  let nodes = view.find(spec);
  if (!nodes.length) return { problem: view.modal || document.querySelector("[aria-modal=true]") ? "modal" : "absent" };
  const alone = nodes.length === 1;
  if (row !== null || !areOneTarget(nodes)) {
    const rows = rowsOf(nodes);
    const places = row === null ? [...rows.keys()] : placesOf(rows, row);
    if (!places.length || !areOneTarget(places.map((place) => nodes[place]))) {
      const listed = (places.length ? places : [...rows.keys()]).map((place) => [place + 1, rows[place].join(" | ")]);
      return { problem: places.length ? "ambiguous" : "no_row", rows: listed.slice(0, 8), count: listed.length };
    }
    nodes = [nodes[places[0]]];
  }
  [control] = nodes;
  const isForm = control.localName === "form";
  const node = (isForm && submitterOf(control)) || control;
  if (isDisabled(node)) return { problem: "disabled" };
  if (spec.kind === "input" && node.readOnly) return { problem: "read_only" };
  const href = hrefOf(node);
  if (href && isOutside(href) && !node.hasAttribute("download")) return { problem: "outside", href };
  if (spec.secret) secretFields.add(node);
  target = PRESSED.includes(spec.kind) && !view.kind(node) ? plainSpot(view, node) : node;
  if (["checkbox", "radio"].includes(view.kind(node)) && !takesClicks(node)) target = visibleLabel(node) ?? node;
  return {
    alone,
    names: isForm ? [] : [view.name(node), PRESSED.includes(spec.kind) ? view.text(node) : ""],
    caption: view.name(node) || captionOf(node),
    has_sections: spec.kind === "input" && !view.kind(node) && sectionsOf(node).length > 0,
    tag: node.localName,
    visible: isVisible(target),
    checked: isChecked(node),
    secret: isSecret(node),
  };
}

// The middle of a row or a card may be taken by a button of its own.
function plainSpot(view, node) {
  const inner = [...node.querySelectorAll("*")];
  const controls = inner.filter(view.kind);
  const isFree = (each) => controls.every((other) => !other.contains(each) && !each.contains(other));
  return (controls.length && inner.find((each) => view.text(each) && isVisible(each) && isFree(each))) || node;
}

function takesClicks(node) {
  const box = node.getBoundingClientRect();
  return node.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2) === node;
}

function optionsOf(node) {
  if (node.localName === "select") return [...node.options];
  if (selectBehind(node)) return drawnOptions(node);
  const lists = [roleOf(node) === "listbox" && node, ...listsOwnedBy(node)].filter(Boolean);
  if (!lists.length && attribute(node, "aria-expanded") === "false") return []; // any options in view are another's
  const options = (lists.length ? lists : [document])
    .flatMap((list) => [...list.querySelectorAll("[role=option]")])
    .filter(isVisible);
  return options.length ? options : lists.filter((list) => list !== node).flatMap(drawnBeside);
}

// A virtual list keeps its roles in a listbox of no size, and draws plain items next to that.
function drawnBeside(list) {
  if (isVisible(list) || list.parentElement.contains(control)) return [];
  const leaves = [...list.parentElement.querySelectorAll("*")].filter((each) => !each.childElementCount);
  return leaves.filter((each) => isVisible(each) && clean(each.textContent));
}

// Makes an option of the located select the target.
function locateOption(wanted) {
  const options = optionsOf(control);
  const tests = [
    (option) => optionName(option) === clean(wanted),
    (option) => folded(optionName(option)) === folded(wanted),
    (option) => (option.getAttribute("data-value") ?? option.getAttribute("value")) === wanted,
  ];
  const found = firstFilled(tests.map((test) => () => options.filter(test)));
  const option = new Set(found.map(optionName)).size === 1 && found.find((each) => !isDisabled(each));
  if (!option) return { options: options.filter((each) => !isDisabled(each)).map(optionName) };
  target = option;
  return null;
}

// Where several options may be chosen, a click on a chosen one would take it out again.
function isChosen(wanted) {
  if (selectBehind(control)) return chosenIn(control).includes(clean(wanted)) || (target !== control && chosenIn(control).includes(optionName(target)));
  return target.matches("[aria-multiselectable=true] [role=option][aria-selected=true]");
}

function soleText(text) {
  const found = new View().byName({ kind: "button", locator: { name: text } });
  return found.length === 1 ? found[0] : null;
}

let hasRouteListener = false;
window.addEventListener = new Proxy(addEventListener, {
  apply: (original, _, given) => ((hasRouteListener ||= given[0] === "popstate"), Reflect.apply(original, _ ?? window, given)),
});
const mayHaveRouter = () => hasRouteListener || !!window.onpopstate;

// What the server has at a URL. A redirect is not followed, and has the status 0.
async function served(url) {
  const response = await fetch(url, { redirect: "manual", headers: { accept: "text/html" } }).catch(() => Response.error());
  const isPage = response.ok && /html/.test(response.headers.get("content-type"));
  return { status: response.status, html: isPage ? await response.text() : null };
}

// Goes to a route as the browser's own buttons would, which a history router follows with no new load.
function pushRoute(url) {
  history.pushState({ idx: (history.state?.idx ?? 0) + 1 }, "", url);
  dispatchEvent(new PopStateEvent("popstate", { state: history.state }));
}

Object.defineProperty(window, Symbol.for("uimcp"), {
  configurable: true, // a new window or frame keeps its first, empty document's globals
  value: {
    arm,
    formState,
    quiet,
    survey,
    showsText,
    locate,
    locateOption,
    reach,
    soleText,
    mayHaveRouter,
    served,
    pushRoute,
    target: () => target,
    rowIsHovered: () => (control.closest(ROW) ?? parentOf(control)).matches(":hover"),
    isChosen,
    isExpanded: () =>
      !!control?.matches("[aria-expanded=true], :has([aria-expanded=true])") && optionsOf(control).length > 0,
    searchField: () => searchFieldOf(control),
    targetIsVisible: () => isVisible(target),
    nearestVisible: () => lineage(target).find(isVisible),
    submit: () => HTMLFormElement.prototype.requestSubmit.call(control),
    focusedSecret: () => !!focused() && isSecret(focused()),
  },
});
