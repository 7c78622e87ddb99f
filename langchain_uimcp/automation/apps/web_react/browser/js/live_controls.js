// Describes the controls that the scan did not find, in the locators that a view understands.

const MAX_CHOICES = 30;
const isGenerated = (word) => /\d|[:«]|^(css|sc|jss)-|^_/.test(word);
const optionName = (node) => (node.localName === "option" ? clean(node.label) : nameOf(node) || clean(node.textContent));

function isLive(view, node) {
  const leaves = hrefOf(node) && isOutside(hrefOf(node)) && !node.matches("[download][href^='data:']");
  const box = (view.kind(node) || isPointedAt(node)) && drawnSelectAt(node);
  if (box && box !== node && view.kind(node) !== "button" && !drawnOptions(box).includes(node)) return false;
  if (view.kind(node)) return node.localName !== "option" && !leaves;
  if (!isPointedAt(node) || !view.isReachable(node) || node.closest("label") || lineage(node).some(view.kind))
    return false;
  return view.role(node) === "row" || (!!view.text(node) && ![...node.querySelectorAll("*")].some(view.kind));
}

// A control that is named after its row is listed under its column's name. Its own name works too.
function specsOf(view, node) {
  const own = ownSpec(view, node);
  const label = view.columnNames().get(node);
  if (!label) return [own];
  const column = { ...own, label, locator: { role: own.locator.role, column_name: label }, repeated: true };
  return [column, { ...own, folded: true }];
}

const liveSpec = (view, node) => specsOf(view, node)[0];

function ownSpec(view, node) {
  const kind = view.kind(node) ?? "button";
  const role = view.kind(node) || view.role(node) === "row" ? view.role(node) : "";
  const name = role ? view.name(node) : view.text(node);
  const column = role === "link" && columnOf(node);
  const [label, locator] = column ? [`${column} link`, { column }] : name ? [name, { name }] : unnamed(node, role);
  const choices = node.localName === "select" ? [...node.options].map(optionName).filter(Boolean) : [];
  return {
    kind,
    label,
    locator: { ...(role ? { role } : { tag: node.localName }), ...locator },
    repeated: !!column || (!name && !!node.closest(ROW)),
    secret: isSecret(node),
    choices: choices.length <= MAX_CHOICES ? choices : [],
  };
}

// A control with no name is called by the text beside it. A class may help to find it, but says nothing to a person.
function unnamed(node, role) {
  if (role === "row") return [role, { unnamed: true }];
  const caption = captionOf(node);
  for (const key of ["test_id", "field_name", "dom_id"]) {
    const value = attribute(node, KEYS[key]);
    if (value && !isGenerated(value) && value.length <= MAX_NAME) return [caption || value, { [key]: value }];
  }
  const style = [...node.classList].find((each) => !isGenerated(each) && /^[a-z_-]{1,40}$/.test(each));
  const locator = { unnamed: true, ...(style && { classes: [style] }), ...(caption && { caption }) };
  const icon = caption ? "" : iconOf(node);
  return icon ? [icon, { ...locator, icon }] : [caption || role, locator];
}

// Namesakes are folded into one spec. Each comes with its nodes.
function liveSpecs(view, covered) {
  const groups = new Map();
  const around = new Set([...covered].flatMap(lineage));
  for (const node of view.nodes) {
    const isControl = view.kind(node) || view.role(node) === "row";
    if ((isControl ? covered : around).has(node) || !isLive(view, node) || !view.isReachable(node)) continue;
    for (const spec of specsOf(view, node)) {
      const key = JSON.stringify(spec.locator);
      if (!groups.has(key)) groups.set(key, { spec, nodes: [] });
      groups.get(key).nodes.push(node);
      if (!spec.folded) delete groups.get(key).spec.folded;
    }
  }
  for (const { spec, nodes } of groups.values()) spec.repeated ||= !areOneTarget(nodes);
  return [...groups.values()];
}

function areOneTarget(nodes) {
  const leadsSomewhere = (node) =>
    /^https?:.*[^#]$/.test(hrefOf(node)) && attribute(node, "href") && !/#!$/.test(hrefOf(node));
  return nodes.length === 1 || nodes.every((node) => leadsSomewhere(node) && hrefOf(node) === hrefOf(nodes[0]));
}
