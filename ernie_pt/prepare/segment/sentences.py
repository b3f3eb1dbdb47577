"""Finds where sentences start in English and Chinese, and mends hard-wrapped lines."""

import itertools
import re
import string
from collections.abc import Iterator

from ernie_pt.text.characters import CHINESE

MAX_SENTENCE_CHARACTERS = 2000
_WRAP_WIDTHS = range(30, 133)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A full stop after one of these never ends a sentence.
_TITLES = _words(
    "Mr Mrs Ms Messrs Mme Mlle Dr Drs Prof Rev Hon Gen Col Maj Capt Lt Lieut Sgt Cpl Pvt Adm Cmdr Brig Gov "
    "Sen Rep Pres Supt Fr Mt Ft mr mrs dr prof e.g i.e eg ie E.g I.e cf Cf viz vs v a.k.a incl esp approx "
    "resp"
)
# These end a sentence only before a word that usually opens one.
_ABBREVIATIONS = _words(
    "etc al inc ltd co corp bros jr sr esq st ave blvd rd dept univ assn govt est misc ibid jan feb apr jun "
    "jul aug sep sept oct nov dec mon tue tues thu thurs fri calif fla ft oz lb lbs sq hr hrs yr yrs pp vol "
    "vols ch chap eq eqs ed eds ca ph.d op cit sp spp"
)
_BEFORE_NUMBERS = _words("no nos fig figs sec art p para ref ver mar tel stat stats doc ex c")
_OPENERS = _words(
    "A An The This That These Those There It Its He She His Her They Their We Our I My You Your But And Or "
    "So Yet However In On At As If When While After Before For By With From To Then Thus Now What Who Why "
    "How Some Many Most All Each Both Such Although Because Since See Note Do Use Let Mr Mrs Dr"
)
_STOP = re.compile(
    r"""[.!?。！？｡…\n](?:(?<=\n)|[.!?。！？｡…]*"""
    r"""(?P<closers>(?:["'”’)\]」』）》】]| [”’)」』）》】]){0,8}))\s*"""
)
_WORD_CHARACTERS = f"{string.ascii_letters}{string.digits}."
_ITEM_NUMBER = re.compile(r"\d{1,2}|[IVX]{1,5}")
_NEXT_WORD = re.compile(r"""["'“‘(\[ ]{0,4}(\w*)(\.?)""")
_INITIALS = re.compile(r"(?:[A-Za-z]\.)+[A-Za-z]|[A-Z]")
_IS_CHINESE = re.compile(f"[{CHINESE}]")
_IS_WIDE = re.compile(f"[{CHINESE}\u3000-\u303f\uff00-\uffef]")
_OPEN_BRACKET = re.compile(r"[《（“「][^《》（）“”「」\n]*$")
_CLOSERS = {"《": "》", "（": "）", "“": "”", "「": "」"}
_REPORTED_SPEECH = re.compile(r"： ?[“「][^“”「」\n]*$")
_ENDED = re.compile(r"""[.!?。！？…:：][\s"'”’)\]」』）》]{0,6}$""")
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d{1,2}[.)])\s")


def sentence_starts(text: str) -> list[int]:
    """Find where each sentence starts; the first is 0. A line end always ends a sentence."""
    starts = [0]
    for stop in _STOP.finditer(text):
        start = stop.end()
        if start < len(text) and ("\n" in stop[0] or _ends_sentence(text, stop, starts[-1])):
            start = _past_spaced_quote(text, start) if text[start] == '"' else start
            if starts[-1] < start < len(text):
                starts.append(start)
    if len(text) <= MAX_SENTENCE_CHARACTERS:
        return starts
    spans = itertools.pairwise([*starts, len(text)])
    return [cut for start, end in spans for cut in _shorten(text, start, end)]


def _ends_sentence(text: str, stop: re.Match[str], sentence_start: int) -> bool:
    at, end = stop.span()
    mark, following = text[at], text[end]
    if following in ",;:.，、；：。":
        return False
    if mark in "。！？｡" or (following > "\u3000" and _IS_CHINESE.match(following)):
        return _ends_chinese_sentence(text, stop)
    if not text[end - 1].isspace():
        return False
    next_word, dotted = _NEXT_WORD.match(text, end).groups()  # type: ignore[union-attr]
    if mark != "." or text[at + 1] == ".":
        return next_word[:1].isupper()
    # Tokenised text has a space before each stop.
    before = text[max(sentence_start, at - 16) : at].rstrip(" ")
    word = before[len(before.rstrip(_WORD_CHARACTERS)) :]
    if word in _TITLES or (at - len(word) == sentence_start and _ITEM_NUMBER.fullmatch(word)):
        return False
    if word.lower() in _ABBREVIATIONS or _INITIALS.fullmatch(word):
        return next_word in _OPENERS and not dotted
    if next_word[:1].isdigit():
        return word.lower() not in _BEFORE_NUMBERS
    if next_word[:1].islower():  # a name from code, or text without capitals
        abbreviated = (word.istitle() and len(word) < 6) or word == "cent"
        quoted = text[at - 1] == " " and text[sentence_start].isupper()  # "joined with . as a separator"
        return not (stop["closers"] or abbreviated or quoted)
    return True


def _ends_chinese_sentence(text: str, stop: re.Match[str]) -> bool:
    at, end = stop.span()
    mark = text[at]
    if mark in ".…":
        return mark == "." and text[at + 1] != "." and bool(_IS_CHINESE.match(text, max(0, at - 1)))
    if not stop["closers"]:
        # A title, an aside or a short cry may have a stop inside.
        opened = _OPEN_BRACKET.search(text, max(0, at - 40), at)
        if opened is None or (opened[0][0] in "“「" and (mark == "。" or len(opened[0]) > 8)):
            return True
        return _CLOSERS[opened[0][0]] not in text[end : end + 40]
    if text[end] in "的为為等":
        return False
    # “好！”他说 goes on, while 他说：“好！” is complete.
    return mark in "。｡" or bool(_REPORTED_SPEECH.search(text, max(0, at - 200), at))


def _past_spaced_quote(text: str, at: int) -> int:
    """Step past a closing quote that stands apart, as in tokenised text. The count before it tells."""
    paragraph = text[max(0, at - 5000) : at].rpartition("\n")[2]
    return at + 2 if not text[at + 1 : at + 2].strip() and paragraph.count('"') % 2 else at


def _shorten(text: str, start: int, end: int) -> Iterator[int]:
    """Yield the sentence's start, and the cuts that keep each part within the limit."""
    yield start
    while end - start > MAX_SENTENCE_CHARACTERS:
        start = gentle_cut(text, start, MAX_SENTENCE_CHARACTERS)
        yield start


def gentle_cut(text: str, start: int, limit: int) -> int:
    """Find the least harmful cut in the second half of the `limit` characters after `start`."""
    for mark in ("\n", "。", ". ", "; ", "；", ", ", "，", " "):
        if (found := text.rfind(mark, start + limit // 2, start + limit)) >= 0:
            return found + len(mark)
    return start + limit


def unwrap(text: str, keep_offsets: bool = False) -> str:
    """Join lines that were broken only to fit a width."""
    if "\n" not in text:
        return text
    lines = text.split("\n")
    parts = []
    for (line, following), wrapped in zip(itertools.pairwise(lines), wrapped_lines(lines), strict=True):
        if not wrapped:
            parts.append(f"{line}\n")
        elif not keep_offsets and _IS_WIDE.match(line.rstrip()[-1]) and _IS_WIDE.match(following.lstrip()):
            parts.append(line.rstrip())
        else:
            parts.append(f"{line} ")
    return "".join([*parts, lines[-1]])


def wrapped_lines(lines: list[str]) -> list[bool]:
    """Tell, for each line but the last, whether it runs on into the next."""
    widths = [len(line) if line.isascii() or len(line) > 140 else _width(line) for line in lines]
    likely = sorted(width for width in widths if width in _WRAP_WIDTHS)
    if not likely or sum(width > _WRAP_WIDTHS[-1] for width in widths) > len(lines) // 10:
        return [False] * (len(lines) - 1)
    margin = likely[max(0, len(likely) - 2) * 9 // 10]  # not the widest: an edit or a URL may stick out
    runs_on = []
    neighbours = broken = 0
    for (line, following), width in zip(itertools.pairwise(lines), widths, strict=False):
        if not line.strip() or not following.strip() or _LIST_ITEM.match(following):
            runs_on.append(False)
            continue
        next_word = following.split(None, 1)[0]
        full = width + (len(next_word) if next_word.isascii() else 2) >= 0.85 * margin
        unfinished = not _ENDED.search(line[-8:])
        runs_on.append(full or (unfinished and next_word[0].islower()))
        neighbours += full or unfinished
        broken += full and unfinished
    # Otherwise these are short paragraphs, or sentences without punctuation.
    is_wrapped = 2 * broken >= neighbours and any(map(_STOP.search, lines))
    return runs_on if is_wrapped else [False] * len(runs_on)


def _width(line: str) -> int:
    return len(line) + len(_IS_WIDE.findall(line))
