// Knows when the page has stopped changing, and notes what it did that left no trace.

const TICK_MS = 16,
  QUIET_TICKS = 3,
  CHANGING_TICKS = 70,
  WORK_MS = 3000,
  DEBOUNCE_MS = 1000,
  SHORT_TIMER_MS = 300;
const MAX_TIMERS = 1000;
const SPINNER = "[aria-busy=true], [role=progressbar]:not([aria-valuenow]), progress:indeterminate";
const DISABLED = "button:disabled, [aria-disabled=true]";
const notices = [];
const timers = new Map();
const startTimer = setTimeout.bind(window);
const now = performance.now.bind(performance);
let changedAt = now(),
  actedAt = now(),
  textBefore = null,
  hasTyped = false,
  urlBefore = "",
  timersBefore = new Set(),
  signsBefore = new Set();
const text = () => document.body?.textContent ?? "";
const visible = (selector) => [...document.querySelectorAll(selector)].filter(isVisible);
const endless = () => document.getAnimations().filter(isEndless);
const isNew = (sign) => !signsBefore.has(sign);
const ellipses = (text) => text.match(/…|\.\.\./g)?.length ?? 0;

const everything = { subtree: true, childList: true, characterData: true, attributes: true };
new MutationObserver(() => (changedAt = now())).observe(document, everything);
for (const type of ["click", "input", "keydown"]) addEventListener(type, () => (actedAt = now()), true);
addEventListener("input", (event) => (hasTyped ||= event instanceof InputEvent), true);
addEventListener("focusin", (event) => event.target.matches?.("input") && isSecret(event.target), true);

// What the action in hand did to forms. A page also calls checkValidity() just to know, which refuses nothing.
const noAttempt = () => ({ submit: null, press: null, invalid: [], markedAtPress: [] });
let attempt = noAttempt(),
  isOnlyChecking = false;
for (const type of [HTMLFormElement, HTMLInputElement, HTMLSelectElement, HTMLTextAreaElement]) {
  type.prototype.checkValidity = new Proxy(type.prototype.checkValidity, {
    apply(original, node, given) {
      isOnlyChecking = !attempt.submit?.eventPhase;
      try {
        return Reflect.apply(original, node, given);
      } finally {
        isOnlyChecking = false;
      }
    },
  });
}
const complaintOf = (field, message) => `${nameOf(field) || captionOf(field) || attribute(field, "name")}: ${message}`;
const markedFields = () => visible("[aria-invalid=true]");
function noteInvalid({ target }) {
  if (!isOnlyChecking && (attempt.press || attempt.submit)) attempt.invalid.push(complaintOf(target, target.validationMessage));
}
function notePress(event) {
  const node = event.composedPath().find((each) => each instanceof Element && kindOf(each));
  const isPress = event.type === "click" ? node && kindOf(node) === "button" : event.key === "Enter";
  if (isPress) Object.assign(attempt, { press: node ?? document.body, markedAtPress: markedFields() });
}
addEventListener("invalid", noteInvalid, true);
addEventListener("submit", (event) => (attempt.submit = event), true);
for (const type of ["click", "keydown"]) addEventListener(type, notePress, true);

const ERROR_CLASS = /^(?!no-?|.*(boundary|chip|badge|button|icon)).*(error|invalid|alert-danger)/i;
const ERROR_WORDS = /\b(error|invalid|incorrect|wrong|failed|required|must|cannot|could not|already)\b/i;

// The short messages that the page styles or announces as errors. Those in a table or a listing are its data.
function errorMessages() {
  const isError = (node) =>
    [...node.classList].some((name) => ERROR_CLASS.test(name)) ||
    (roleOf(node) === "alert" && !/success|info/i.test(attribute(node, "class")) && ERROR_WORDS.test(node.textContent));
  const isMessage = (node) => /\p{L}/u.test(node.textContent) && node.textContent.trim().length < 2 * MAX_NAME;
  return visible("[class*=error i], [class*=invalid i], .alert-danger, [role=alert]")
    .filter((node) => isError(node) && isMessage(node) && !kindOf(node))
    .filter((node) => !node.closest("td, [role=row], pre, code, label, legend") && !node.querySelector("input, select, textarea"))
    .map((node) => clean(node.innerText ?? node.textContent));
}

// What `form_refusals.py` compares before and after an action.
function formState() {
  const fieldsOf = (form) => [...form.querySelectorAll("[name]:not([type=hidden])")].map((each) => attribute(each, "name"));
  const sent = attempt.submit?.target;
  // A button with no form to submit may still have its script check the fields.
  const isJudged = (field) => {
    if (sent) return sent.contains(field);
    return !attempt.press || (!field.closest("form") && !attempt.markedAtPress.includes(field));
  };
  const described = (field) => {
    const ids = `${attribute(field, "aria-errormessage")} ${attribute(field, "aria-describedby")}`.split(/\s+/);
    return clean(ids.map((id) => document.getElementById(id)?.textContent ?? "").join(" ")) || "not valid";
  };
  return {
    document: performance.timeOrigin,
    in_hand: [control, focused()].map((node) => node?.isConnected && node.closest("form")).filter(Boolean).map(fieldsOf),
    forms: visible("form").map(fieldsOf),
    was_pressed: !!attempt.press,
    was_submitted: !!sent,
    is_still_shown: !!sent && isVisible(sent),
    invalid: attempt.invalid,
    marked: markedFields().filter(isJudged).map((field) => complaintOf(field, described(field))),
    messages: errorMessages(),
  };
}

// Other schemes never reach the network, where the app's origins are enforced.
window.navigation?.addEventListener("navigate", (event) => {
  if (window !== top || /^https?:/.test(event.destination.url) || event.downloadRequest !== null) return;
  event.preventDefault();
  notices.push(["blocked", event.destination.url]);
});

// A timer that is started after an action or a load may bring its effect, as a debounce does.
window.setTimeout = new Proxy(setTimeout, {
  apply(original, _, given) {
    const id = Reflect.apply(original, window, given);
    const delay = Number(given[1] ?? 0);
    if (delay <= WORK_MS) timers.set(id, { delay, due: now() + delay, callback: given[0] });
    if (timers.size > MAX_TIMERS) timers.delete(timers.keys().next().value);
    return id;
  },
});
window.clearTimeout = new Proxy(clearTimeout, {
  apply: (original, _, given) => (timers.delete(given[0]), Reflect.apply(original, window, given)),
});

// React renders a large update in slices, which it schedules with messages. The page changes only after the last.
MessagePort.prototype.postMessage = new Proxy(MessagePort.prototype.postMessage, {
  apply: (original, port, given) => ((changedAt = now()), Reflect.apply(original, port, given)),
});

const sortOf = ({ delay, callback }) => `${delay} ${callback}`;

function arm() {
  // A timer that was running already, and starts itself again, is a clock or a poll.
  timersBefore = new Set([...timers.values()].filter(({ due }) => due > now()).map(sortOf));
  timers.clear();
  attempt = noAttempt();
  hasTyped = false;
  actedAt = now();
  textBefore = text();
  urlBefore = location.href;
  signsBefore = new Set([...visible(`${SPINNER}, ${DISABLED}`), ...endless()]);
}

function isLoading() {
  const turns = ({ effect }) => effect.getKeyframes().some((frame) => frame.rotate || /rotate/.test(frame.transform));
  // On a new screen, what turns may be a logo.
  const hasSpinner = location.href === urlBefore && endless().filter(isNew).some(turns);
  return document.readyState === "loading" || hasSpinner || visible(SPINNER).some(isNew);
}

// Nothing has come of the action yet, or the page looks busy: "Saving…", a placeholder, a control that is now disabled.
function isUnfinished() {
  if (textBefore === null) return ellipses(text()) > 0;
  const signs = [...endless(), ...(location.href === urlBefore ? visible(DISABLED) : [])];
  return text() === textBefore || ellipses(text()) > ellipses(textBefore) || signs.some(isNew);
}

// Whether an animation or a timer is still to end. Once the effect shows, a long timer is more likely to hide a toast.
function isWorking(since) {
  const unfinished = memo(isUnfinished);
  const matters = ({ playState, transitionProperty, effect }) => {
    if (playState !== "running" || !(effect.getComputedTiming().endTime <= WORK_MS)) return false;
    if (/color|shadow|fill|stroke/.test(transitionProperty)) return false;
    return (!effect.pseudoElement && (!!transitionProperty || !!effect.target?.textContent)) || unfinished();
  };
  const isShort = ({ delay, due }) =>
    delay <= (hasTyped ? DEBOUNCE_MS : SHORT_TIMER_MS) && (textBefore !== null || due <= actedAt + DEBOUNCE_MS);
  const isAwaited = (timer) =>
    timer.due > since &&
    timer.due <= actedAt + WORK_MS + 100 &&
    !timersBefore.has(sortOf(timer)) &&
    (isShort(timer) || unfinished());
  return (since < actedAt + WORK_MS && document.getAnimations().some(matters)) || [...timers.values()].some(isAwaited);
}

// Returns whether the page came to rest in time. It counts ticks, which a busy machine slows as it does the page.
// A page that never stops changing, such as one with a clock, is given only so many.
async function quiet(limit) {
  const start = now();
  for (let still = 0, changing = 0; still < QUIET_TICKS && changing < CHANGING_TICKS;) {
    const since = now();
    if (since - start > limit) return false;
    await new Promise((resume) => startTimer(resume, TICK_MS));
    if (now() - since > 4 * TICK_MS || isLoading() || isWorking(since)) still = 0;
    else if (changedAt >= since) [still, changing] = [0, changing + 1];
    else still += 1;
  }
  return true;
}
