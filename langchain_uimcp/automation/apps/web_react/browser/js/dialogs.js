// Finds the open dialogs, and tells what is in front of a modal one from what is behind it.

const DIALOG = "dialog[open], [role=dialog], [role=alertdialog]";
const SET_ASIDE = "[aria-hidden=true], [inert]";
const isPainted = (node) => isVisible(node) && node.checkVisibility({ opacityProperty: true });

// A closed drawer may stay in the page, see-through or beside the window.
function isOpenDialog(node) {
  if (!node.matches(DIALOG) || !isPainted(node)) return false;
  const box = node.getBoundingClientRect();
  const isAboveOrBelow = box.bottom < 0 || box.top >= innerHeight;
  return box.right > 0 && box.left < innerWidth && !(isAboveOrBelow && node.closest(SET_ASIDE));
}

// A drawer that was never drawn, or has gone, may leave aria-hidden on a part that a person sees and uses.
function isWronglyHidden(part) {
  const isInFront = (dialog) => !dialog.closest(SET_ASIDE) && isOpenDialog(dialog);
  const inner = [...part.querySelectorAll("*")];
  if (!inner.some((node) => node.tabIndex >= 0 && kindOf(node))) return false;
  if ([...document.querySelectorAll(DIALOG)].some(isInFront)) return false;
  return inner.some((node) => (kindOf(node) || !node.childElementCount) && isPainted(node) && isOnTop(node));
}

function isSetAside(node, isWrong = isWronglyHidden) {
  if (node.closest("[inert]")) return true;
  const part = node.closest("[aria-hidden=true]");
  return !!part && (!isWrong(part) || (!!part.parentElement && isSetAside(part.parentElement, isWrong)));
}

// The topmost comes first.
function openDialogs(nodes) {
  const rank = (node) => (isSetAside(node) ? 0 : isOnTop(node) ? 2 : 1);
  const open = nodes.filter(isOpenDialog);
  return open.reverse().sort((one, other) => rank(other) - rank(one));
}

function isOnTop(node) {
  const box = node.getBoundingClientRect();
  return node.contains(node.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
}

// A dialog keeps the mouse from the page if the browser says so, or if it or its backdrop covers the window.
function blocksPage(dialog) {
  if (dialog.matches(":modal")) return true;
  if (isSetAside(dialog) || !isOnTop(dialog)) return false;
  const isBackdrop = (node) => {
    const box = node.getBoundingClientRect();
    const isFull = box.width > 0.9 * innerWidth && box.height > 0.9 * innerHeight;
    if (!isFull || getComputedStyle(node).position !== "fixed") return false;
    return ["", clean(dialog.textContent)].includes(clean(node.textContent));
  };
  const corners = [0.03, 0.97].flatMap((x) => [0.03, 0.97].map((y) => [x * innerWidth, y * innerHeight]));
  const isCovered = (point) =>
    lineage(document.elementFromPoint(...point)).some((node) => node === dialog || isBackdrop(node));
  return corners.filter(isCovered).length >= 3; // a toast may stand in one
}

// A menu or a toast may be drawn over a dialog from elsewhere in the page.
function floatsOver(node, dialog) {
  const floats = ["fixed", "absolute"].includes(getComputedStyle(node).position) || node.matches("[role=listbox]");
  return floats && !lineage(dialog).includes(node) && isOnTop(node);
}

function titleOf(dialog) {
  const isLabelled = dialog.matches("[aria-label], [aria-labelledby]");
  const heading = [...dialog.querySelectorAll(HEADING)].find(isVisible);
  const firstLine = () => dialog.innerText?.split("\n").map(asName).find(Boolean);
  return (isLabelled && statedName(dialog)) || (heading && asName(contentOf(heading))) || firstLine() || "dialog";
}
