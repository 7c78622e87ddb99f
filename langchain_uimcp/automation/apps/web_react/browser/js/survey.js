// Reads a whole document: its text, the values of its fields, and its controls. Each frame reads its own.

const COMPARED_CHARS = 400_000,
  WHOLE_CHARS = 10_000_000,
  FIRST_LIVE = 40,
  MAX_LIVE = 2000,
  MAX_LINKS = 300;

function survey(whole, taken = []) {
  const view = new View();
  const specs = config.specs.filter((spec) => !taken.includes(spec.id));
  const found = specs.map((spec) => ({ spec, nodes: view.find(spec) })).filter(({ nodes }) => nodes.length);
  const sure = found.filter(({ spec }) => !isVague(spec.locator));
  // A control that has the name of an absent element is listed under it, so that the name reaches what is shown.
  const present = new Set(found.map(({ spec }) => spec));
  const absentNames = new Set(specs.flatMap((spec) => (present.has(spec) ? [] : namesIn(spec.locator).map(folded))));
  const covers = (spec, node) => namesIn(spec.locator).length > 0 || !absentNames.has(folded(view.name(node)));
  const groups = liveSpecs(view, new Set(sure.flatMap(({ spec, nodes }) => nodes.filter((node) => covers(spec, node)))));
  // A dialog's controls come first. Where there are many, links give way to the controls that do something.
  const isOutsideDialog = ({ nodes }) => !nodes.some((node) => view.dialogs.some((dialog) => dialog.contains(node)));
  const isCrowded = groups.filter(({ spec }) => !spec.folded).length > FIRST_LIVE;
  const rank = (group) => 4 * !!group.spec.folded + 2 * isOutsideDialog(group) + (isCrowded && group.spec.kind === "link");
  const ranked = (all) => all.toSorted((one, other) => rank(one) - rank(other));
  const live = ranked(groups).slice(0, MAX_LIVE);
  const unfolded = live.filter(({ spec }) => !spec.folded);
  const listed = new Map([...found, ...unfolded].flatMap(({ spec, nodes }) => nodes.map((node) => [node, spec])));
  const reader = new LineReader(view, listed, whole ? WHOLE_CHARS : COMPARED_CHARS);
  const links = view.nodes.filter((node) => node.matches("a[href]:not([download])")).slice(0, MAX_LINKS);
  return {
    url: location.href,
    lines: reader.lines,
    is_cut: reader.budget <= 0,
    present: ranked(found).map(({ spec }) => spec.id),
    live: live.map((group) => group.spec),
    unlisted: groups.filter(({ spec }) => !spec.folded).length - unfolded.length,
    links: links.map((node) => ({ url: hrefOf(node), name: view.name(node) })),
    notices: notices.splice(0),
  };
}

function showsText(text) {
  const { lines } = new LineReader(new View(), new Map(), WHOLE_CHARS);
  const shown = [document.body?.innerText, ...lines.map((line) => line.value ?? (line.state ? "" : line.text))];
  // Neighbours with no space between them run together in the page's text.
  const pieces = () => allNodes().filter((node) => !node.childElementCount && !splitsWord(node) && isVisible(node));
  const has = (each) => hasPhrase(folded(each), folded(text));
  if (!shown.some((each) => folded(each).includes(folded(text)))) return false;
  return shown.some(has) || pieces().some((node) => has(node.textContent));
}
