// Tells where a frame stands in its parent, and reads a frame's document.

function describeFrame(node) {
  const view = new View();
  const dialog = view.dialogs.find((each) => each.contains(node));
  return {
    name: statedName(node) || asName(attribute(node, "title") || attribute(node, "name")),
    shown: isVisible(node) && !view.isFoldedAway(node) && node.clientWidth > 1 && node.clientHeight > 1,
    reachable: view.isReachable(node),
    dialog: dialog ? titleOf(dialog) : "",
  };
}

// An id that another document has taken stands for the control there, so its namesake here is a live one.
function surveyFrame([whole, taken]) {
  return survey(whole, taken);
}

Object.assign(window[Symbol.for("uimcp")], { describeFrame, surveyFrame });
