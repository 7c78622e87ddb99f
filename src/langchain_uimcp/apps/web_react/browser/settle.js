// Knows when the page has stopped changing, and notes what it did that left no trace.

const TICK_MS = 16, QUIET_TICKS = 3, TIMER_MS = 1000, CAUSED_MS = 100;
const SPINNER = "[aria-busy=true], [role=progressbar]:not([aria-valuenow]), progress:indeterminate";
const notices = [];
const timers = new Map();
const startTimer = setTimeout.bind(window);
const now = performance.now.bind(performance);
let changedAt = now(), actedAt = now(), textBefore = null, spinnersBefore = [];
const spinners = () => [...document.querySelectorAll(SPINNER)].filter(isVisible);

const everything = { subtree: true, childList: true, characterData: true, attributes: true };
new MutationObserver(() => (changedAt = now())).observe(document, everything);
for (const type of ["click", "input", "keydown"]) addEventListener(type, () => (actedAt = now()), true);
addEventListener("focusin", (event) => event.target.matches?.("input") && isSecret(event.target), true);
addEventListener("invalid", ({ target }) => notices.push(["invalid", `${nameOf(target)}: ${target.validationMessage}`]), true);

// Other schemes never reach the network, where the app's origins are enforced.
window.navigation?.addEventListener("navigate", (event) => {
  if (/^https?:/.test(event.destination.url) || event.downloadRequest !== null) return;
  event.preventDefault();
  notices.push(["blocked", event.destination.url]);
});

// A short timer that an action starts, as a debounce does, is likely to bring its effect.
window.setTimeout = new Proxy(setTimeout, {
  apply(original, _, given) {
    const id = Reflect.apply(original, window, given);
    if (given[1] <= TIMER_MS && now() - actedAt < CAUSED_MS) timers.set(id, now() + Number(given[1]));
    return id;
  },
});
window.clearTimeout = new Proxy(clearTimeout, {
  apply: (original, _, given) => (timers.delete(given[0]), Reflect.apply(original, window, given)),
});

function arm() {
  timers.clear();
  actedAt = now();
  textBefore = document.body?.textContent;
  spinnersBefore = spinners();
}

function isBusy() {
  const moves = ({ playState, transitionProperty, effect }) =>
    playState === "running" && /opacity|transform|height/.test(transitionProperty) && !effect.pseudoElement;
  if (document.readyState === "loading" || document.getAnimations().some(moves)) return true;
  if (spinners().some((each) => !spinnersBefore.includes(each))) return true;
  return [...timers.values()].some((due) => due > now()) && document.body?.textContent === textBefore;
}

// Quiet is counted in ticks that came on time: a page that is hard at work changes nothing either.
async function quiet(limit) {
  const start = now();
  for (let ticks = 0; ticks < QUIET_TICKS && now() - start < limit; ) {
    const tickAt = now();
    await new Promise((resume) => startTimer(resume, TICK_MS));
    ticks = changedAt >= tickAt || now() - tickAt > 4 * TICK_MS || isBusy() ? 0 : ticks + 1;
  }
}
