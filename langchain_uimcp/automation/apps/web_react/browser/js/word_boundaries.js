// Finds text within text without splitting a word or a number, as `apps/word_boundaries.py` does.

const SPLIT_NUMBER = /(?<=\p{Nd})[.,:/_'-]?\p{Nd}|(?<=\p{Nd}[.,:/_'-])\p{Nd}|(?<=(?<![\p{L}\p{N}_])[-\u2212.])\p{Nd}/uy;
const UNSPACED = /[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Hang}\p{sc=Thai}\p{sc=Laoo}\p{sc=Mymr}\p{sc=Khmr}]/u;
const folded = (text) => clean(text).normalize("NFKC").toUpperCase().toLowerCase();

function splitsNumber(text, at) {
  SPLIT_NUMBER.lastIndex = at;
  return SPLIT_NUMBER.test(text);
}

function areOneWord(left = "", right = "") {
  if (![left, right].every((char) => /[\p{L}\p{M}\p{N}]/u.test(char))) return false;
  return /\p{M}/u.test(right) || UNSPACED.test(left) === UNSPACED.test(right);
}

function standsIn(text, part, fits) {
  for (let start = text.indexOf(part); part && start >= 0; start = text.indexOf(part, start + 1)) {
    const end = start + part.length;
    if (!splitsNumber(text, start) && !splitsNumber(text, end) && fits(start, end)) return true;
  }
  return false;
}

// A hyphen does not end a word, nor a dot an address.
function hasWords(text, words) {
  const joiners = /[.@]/.test(words) ? /[-_'\u2019.@]/ : /[-_'\u2019]/;
  const joins = (at) => joiners.test(text[at] ?? "") && areOneWord(text[at - 1], text[at + 1]);
  const splits = (at) => areOneWord(text[at - 1], text[at]) || joins(at - 1) || joins(at);
  return standsIn(text, words, (start, end) => !splits(start) && !splits(end));
}

// In running text of a script without spaces, a phrase may start and end anywhere.
function startsPhrase(text, at) {
  const [left, right] = [text[at - 1], text[at]];
  return !areOneWord(left, right) || UNSPACED.test(right) || /\d/.test(left) !== /\d/.test(right);
}

const hasPhrase = (text, phrase) =>
  !phrase || standsIn(text, phrase, (start, end) => startsPhrase(text, start) && startsPhrase(text, end));
