// Finds the nodes that a spec, {id, kind, locator}, stands for. A view is good until the page changes.

const KEYS = { test_id: "data-testid", dom_id: "id", placeholder: "placeholder", field_name: "name", href: "href" };
const PRESSED = ["button", "link", "menu_item"];

function memo(compute) {
  const known = new Map();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key);
}

const namesIn = (locator) => [locator.name, ...(locator.names ?? [])].map(asName).filter(Boolean);
const keysIn = (locator) => Object.keys(KEYS).filter((key) => locator[key]);
const isNamed = (locator) => namesIn(locator).length > 0 || locator.name_parts?.length > 0;
const hasClasses = (node, locator) => (locator.classes ?? []).every((name) => node.classList.contains(name));
// With a role or a tag and nothing more, it would stand for every control of its sort.
const isVague = (locator) =>
  !isNamed(locator) && !keysIn(locator).length && !locator.classes?.length && !locator.unnamed && !locator.column && !locator.column_name;

const wordsOf = (text) => (folded(text).match(/[\p{L}\p{M}\p{N}]+/gu) ?? []).join(" ");
const lettersOf = (text) => wordsOf(text).replace(/[\p{N} ]/gu, "");

function hasKey(node, key, locator) {
  const value = attribute(node, KEYS[key]);
  return value === locator[key] || (key === "href" && value.replace(/^\/?#!?/, "") === locator.href);
}

function hasParts(name, parts) {
  let from = 0;
  return parts.map(clean).every((part, place) => {
    const at = name.indexOf(part, from);
    from = at + part.length;
    return at >= 0 && (place > 0 || !part || startsPhrase(name, at));
  });
}

function columnOf(node) {
  const cell = node.closest("td");
  if (cell?.querySelectorAll("a[href]").length !== 1) return "";
  return asName(cell.closest("table")?.tHead?.rows[0]?.cells[cell.cellIndex]?.textContent);
}

const sectionsOf = (node) => [...node.querySelectorAll("[role=spinbutton][contenteditable]")];
const submitterOf = (form) => [...(form.elements ?? [])].find((each) => ["submit", "image"].includes(each.type));

class View {
  nodes = allNodes();
  role = memo(roleOf);
  kind = memo(kindOf);
  name = memo(nameOf);
  hasSpinner = memo((node) => [...node.querySelectorAll("*")].some(isSpinner));
  busyName = memo((node) => asName(contentOf(node, node, true)));
  text = memo((node) => (node.textContent.length > 4 * MAX_NAME ? "" : asName(node.textContent)));
  dialogs = openDialogs(this.nodes);
  modal = this.dialogs.find(blocksPage);
  isInFront = memo(
    (node) => !!node && (node === this.modal || floatsOver(node, this.modal) || this.isInFront(parentOf(node))),
  );
  hovered = memo(hoverSelectors);
  isWronglyHidden = memo(isWronglyHidden);
  columnNames = memo(() => columnNames(this));
  isFoldedAway = memo((node) => {
    if (!node || node === document.body) return false;
    const style = getComputedStyle(node);
    const isShut =
      (style.height === "0px" && style.overflowY !== "visible") ||
      (style.width === "0px" && style.overflowX !== "visible");
    return isShut || (!["fixed", "absolute"].includes(style.position) && this.isFoldedAway(parentOf(node)));
  });
  isReachable = memo((node) => {
    if (isSetAside(node, this.isWronglyHidden) || boxDrawnFor(node) || (this.modal && !this.isInFront(node))) return false;
    if (this.isFoldedAway(parentOf(node))) return false;
    const isStyled = ["checkbox", "radio", "file"].includes(this.kind(node)) && visibleLabel(node);
    return isVisible(node) || !!isStyled || showsOnHover(node, this.hovered());
  });
  controls = this.nodes.filter((node) => this.kind(node) && this.isReachable(node));
  withRole = memo((role) => this.nodes.filter((node) => this.role(node) === role && this.isReachable(node)));
  withTag = memo((tag) => this.nodes.filter((node) => (!tag || node.localName === tag) && this.isReachable(node)));
  withKey = memo((key) => this.nodes.filter((node) => node.hasAttribute(KEYS[key])));
  ofKind = memo((kind) => {
    if (kind === "form") return this.withRole("form");
    const kinds = PRESSED.includes(kind) ? PRESSED : [kind];
    const fits = (node) => kinds.includes(this.kind(node)) || (kind === "select" && this.role(node) === "combobox");
    return this.controls.filter(fits);
  });
  // The nodes that some element of the app names exactly, which a looser locator must leave alone.
  claimed = memo(() => new Set(config.specs.flatMap((spec) => (spec.locator.event ? [] : this.byName(spec)))));

  // The nodes that a step on a spec may operate: of those that it could stand for, the ones whose live name agrees.
  find(spec) {
    const nodes = this.candidates(spec);
    return spec.scanned ? nodes.filter((node) => this.agrees(spec, node)) : nodes;
  }

  // The source tells where a control may be. Only its name on the page tells that it is the one meant.
  agrees({ id, kind, locator, repeated }, node) {
    if (kind === "form") return true;
    const name = this.kind(node) ? this.name(node) : statedName(node) || this.text(node);
    const idWords = wordsOf(id.split(".")[0]);
    const isPressed = PRESSED.includes(kind);
    // A field's name may add words to what the source says. A button's may add only a count or a sign.
    const isLike = (known) =>
      hasPhrase(wordsOf(name), wordsOf(known)) && (!isPressed || lettersOf(name) === lettersOf(known));
    if (!lettersOf(name)) {
      const caption = kind === "input" && isVague(locator) && !repeated ? wordsOf(captionOf(node)) : "";
      return !caption || hasPhrase(caption, idWords);
    }
    // A button that turns from Follow to Unfollow is no longer `follow`. One that says "Following…" is only busy.
    const isOtherState = !hasPhrase(wordsOf(name), idWords) && !/(…|\.\.\.)$/.test(name);
    if (isPressed && isOtherState && namesIn(locator).map(wordsOf).includes(idWords)) return false;
    if (isNamed(locator)) {
      const shown = [name, this.text(node), this.busyName(node), attribute(node, "aria-label"), attribute(node, "title")];
      const isIt = (each) => namesIn(locator).map(folded).includes(folded(each)) || (locator.name_parts?.length > 0 && hasParts(each, locator.name_parts));
      return shown.some(isIt) || namesIn(locator).some(isLike);
    }
    if (keysIn(locator).length) return true;
    // In a list, names are the rows' data. A role or a tag alone cannot tell such a button from any other.
    if (repeated && (!isPressed || !isVague(locator) || (!this.kind(node) && node.closest(ROW)))) return true;
    return isLike(idWords);
  }

  // Every node that a spec could stand for. Its rules hold for all of them.
  candidates(spec) {
    const { locator } = spec;
    const unclaimed = (nodes) => nodes.filter((node) => !this.claimed().has(node));
    if (locator.column_name) return this.pool(spec).filter((node) => this.columnNames().get(node) === locator.column_name);
    let found;
    if (isNamed(locator)) {
      const loosely = () => (spec.scanned ? unclaimed(this.byLooseName(spec)) : []);
      found = firstFilled([() => this.byName(spec), loosely, () => this.bySections(spec), () => unclaimed(this.byKey(spec))]);
    } else if (keysIn(locator).length) {
      found = this.byKey(spec);
    } else {
      found = this.byLooks(spec);
      if (isVague(locator)) found = unclaimed(found);
    }
    const hints = [
      ...keysIn(locator).map((key) => (node) => hasKey(node, key, locator)),
      (node) => hasClasses(node, locator),
      (node) => node.localName === locator.tag,
      (node) => node.type === locator.input_type,
    ];
    return hints.reduce((nodes, hint) => (nodes.some(hint) ? nodes.filter(hint) : nodes), found);
  }

  pool({ kind, locator }) {
    if (locator.role) return this.withRole(locator.role);
    return PRESSED.includes(kind) ? this.withTag(locator.tag) : this.ofKind(kind);
  }

  // The nodes of a pool whose name passes a test. Plain text is not a match if it is only a part of a control's name.
  named(pool, { locator }, test) {
    const differs = (node, key) => locator[key] && attribute(node, KEYS[key]) && !hasKey(node, key, locator);
    const passes = (node) => {
      if (this.role(node) === "form") return [node, submitterOf(node)].some((each) => each && test(this.name(each)));
      if (this.kind(node) || locator.role) {
        // A locator that was stored earlier may have a spinner's text in its name.
        const hasSpinnerText = PRESSED.includes(this.kind(node)) && this.hasSpinner(node);
        return test(this.name(node)) || (hasSpinnerText && test(this.busyName(node)));
      }
      if (![this.text(node), attribute(node, "aria-label"), attribute(node, "title")].some(test)) return false;
      return !lineage(node).some((each) => PRESSED.includes(this.kind(each)));
    };
    const found = pool.filter((node) => passes(node) && !differs(node, "test_id") && !differs(node, "dom_id"));
    if (found.some(this.kind)) return found.filter(this.kind);
    const outer = new Set(found.flatMap((node) => lineage(node).slice(1)));
    return found.filter((node) => !outer.has(node));
  }

  byName(spec) {
    const names = namesIn(spec.locator);
    return names.length ? this.named(this.pool(spec), spec, (name) => names.includes(name)) : [];
  }

  // The source may not show what role a UI kit gives a control, or that it changes the letter case.
  byLooseName(spec) {
    const { kind, locator } = spec;
    const names = namesIn(locator).map((name) => name.toLowerCase());
    const test = (name) =>
      names.includes(name.toLowerCase()) || (locator.name_parts?.length > 0 && hasParts(name, locator.name_parts));
    const alike = this.ofKind(kind).filter((node) => !locator.tag || node.localName === locator.tag);
    return firstFilled([
      () => this.named(this.pool(spec), spec, test),
      () => this.named(alike, spec, test),
      () => (locator.role && PRESSED.includes(kind) ? alike.filter((node) => test(this.text(node))) : []),
    ]);
  }

  // A date or a time field may be a named group with a section for each of its parts.
  bySections({ kind, locator }) {
    const fits = (node) => namesIn(locator).includes(statedName(node)) && sectionsOf(node).length > 0;
    return kind === "input" ? this.withRole("group").filter(fits) : [];
  }

  byKey(spec) {
    const { kind, locator } = spec;
    // Radio buttons share a field's name, so it cannot stand in for the label of one.
    const isShared = (key) => key === "field_name" && isNamed(locator) && !["input", "select"].includes(kind);
    const search = (key) => () =>
      this.within(
        this.withKey(key).filter((node) => hasKey(node, key, locator)),
        kind,
      );
    return firstFilled(
      keysIn(locator)
        .filter((key) => !isShared(key))
        .map(search),
    );
  }

  byLooks(spec) {
    const { kind, locator } = spec;
    const fits = (node) =>
      hasClasses(node, locator) &&
      (!locator.tag || node.localName === locator.tag) &&
      (!locator.input_type || node.type === locator.input_type) &&
      (!locator.column || columnOf(node) === locator.column) &&
      (!locator.caption || captionOf(node) === locator.caption) &&
      (!locator.icon || iconOf(node) === locator.icon) &&
      (!locator.unnamed || !this.name(node)) &&
      (locator.role !== "row" || !spec.locator.unnamed || isPointedAt(node));
    if (!locator.role && !locator.tag && isVague(locator)) return this.ofKind(kind).filter(fits);
    const wrappers = () => (locator.classes?.length ? this.nodes.filter((node) => hasClasses(node, locator)) : []);
    return firstFilled([
      () => this.pool(spec).filter(fits),
      () => (spec.scanned && !locator.tag ? this.within(wrappers(), kind) : []),
    ]);
  }

  // A UI kit may put a field's attributes on a wrapper around it.
  within(nodes, kind) {
    if (PRESSED.includes(kind)) return nodes.filter(this.isReachable);
    const box = (node) => boxDrawnFor(node) ?? (kind === "select" && node.matches("input[aria-hidden=true]") ? node.parentElement : node);
    return this.ofKind(kind).filter((control) => nodes.some((node) => box(node).contains(control)));
  }
}

// It starts an area where the mouse shows as a hand: the only outward sign of a click handler.
function isPointedAt(node) {
  return getComputedStyle(node).cursor === "pointer" && getComputedStyle(parentOf(node)).cursor !== "pointer";
}
