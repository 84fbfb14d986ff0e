"""Finding the move in a language model's reply. A reply that leaves a doubt names no move."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple

from dicegym.envs.core.words import Mention

_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS.split(), 1)}
_ANSWER = "(?:move|answer|action|choice|decision)"
_THOUGHTS = "(?:think|thinking|thought|reasoning)"
_SUBJECT = r"(?=(?:i|we|let's|my|the)\b)"
_TO_PLAIN_TEXT = [
    (rf"(?s)\A.*</{_THOUGHTS}>|<{_THOUGHTS}>.*", ""),
    (r"~~.*?~~|```\w*\n", " "),
    (rf"<{_ANSWER}>|\\boxed", " move: "),
    (r"</\w+>|<br/?>|\r", "\n"),
    (r"(?m)^[ \t]*(?:[-*+\u2022]|\d+[.)])[ \t]+", "- "),
    ("[\u2018\u2019]", "'"),
    ("[\u2010-\u2013]", "-"),
    ("\u2014", " - "),
    (r"\\(?:text|math)[a-z]*|[*_`~#$\"\u201c\u201d\[\]{}<>|\\]|\B'|'\B", " "),
    (r"[^\S\n]+", " "),
    (r" (?=[,.:!?])", ""),
    (rf"({_ANSWER}(?: is)?:)\s+(?![\s-])", r"\1 "),
    (rf"(\b(?:since|given|because|although)\b[^.\n]{{,200}}?), {_SUBJECT}", r"\1. "),
]
_SENTENCE_END = re.compile(rf"(?<=[.!?])\s|\n|,? (?:so|but|therefore),? {_SUBJECT}")

# What comes before a move in its sentence.
_LABEL = re.compile(rf"(?:(\w+) )?\b{_ANSWER}(?: is)? ?[:=]")
_NOT_THE_ANSWER = re.compile(
    "alternat\\w+|(?:an)?other|second|possible|candidate|(?:il)?legal|bad|worst|previous|last"
)
_VERBS = (
    "(?: ?\\b(?:choose|chose|pick|play|select|take|cross|mark|make|do|go|going|opt|decide|say"
    "|prefer|recommend|to|off|out|the|a|with|for|move|action|cell|number|use)\\b)*:? ?$"
)
_DECLARES = re.compile(
    r"(?:\b(?:i|we|let's)(?:'ll|'d|'m| will| would| should| am| shall| must| just| like| think i)*"
    rf"|\b(?:best|optimal|my|the|final) (?:{_ANSWER}|option|play)(?: \w+){{0,3}} (?:is|be)){_VERBS}"
)
_OPENS = re.compile(rf"\W*(?:(?:so|therefore|thus|ok|okay)\b,?)?{_VERBS}")
_REJECTS = re.compile(
    r"(?:\b(?:not|cannot|never|avoid\w*|instead of|than|over|unlike|without|skip\w*|except"
    r"|\w+thing but)|n't)(?: (?!so\b|and\b|but\b|i\b)\w+){0,3} $"
)
# What comes after it.
_EXPLAINS = re.compile(
    r" \((?!or\b|and\b)|; (?:it|this|that)\b| - [a-z]"
    r"|, (?:skips|locks|also crosses|topples|takes|not)\b"
    r"|\b(?:because|since|which|rather|instead|reason|to [a-z]+|[a-z]{3,}ing"
    r"|(?<!well )as(?! well)|for(?! the \w+ phase)|with(?! \d| die))\b"
)
_GOES_ON = re.compile(r"\b(?:or|but|however|therefore|thus|so(?! that| i can))\b")
_MORE_NUMBERS = re.compile(r"(?:\bor|\),?(?: and)?) \d")  # As in "red 7 (or 8)".
_ENDORSES = re.compile(r"\W*$|,? (?:because|since|it is)\b| (?:is|seems|looks) (?:the |my )?best")
_DOUBTS = re.compile(
    r"\b(?:not|no|bad|worse|worst|poor|illegal|risky|too \w+|if|whether|could|might|maybe)\b|n't|\?"
)
_REVISES = re.compile(
    rf"\b(?:actually|instead(?! of)|second thoughts?|correction|my mind|final {_ANSWER})\b"
)

Finder = Callable[[str], Iterable[Mention]]


class _Claim(NamedTuple):
    """What one sentence says about the move."""

    sentence: int
    actions: set[int]
    """Those that fit all the moves that it puts forward: none, if these differ."""
    labelled: bool
    """As in "Move: red 7"."""
    declared: bool
    """As in "I choose red 7", or "Red 7" alone."""
    doubted: bool


def named_actions(reply: str, find: Finder) -> set[int]:
    """The actions that the reply's answer could mean: none, if it has no answer or several."""
    parts = (part.strip() for part in _SENTENCE_END.split(_plain(reply)))
    sentences = [part for part in parts if re.search(r"\w", part)]
    claims = [c for i, text in enumerate(sentences) if (c := _claim(i, text, find))]
    if not claims:
        return set()
    last = claims[-1]
    if last.sentence < len(sentences) - 1 and _after_label(sentences[-1]) is not None:
        return set()  # It ends with an answer that is no move.
    answers = [claim for claim in claims if claim.labelled]
    start = answers[-1].sentence if answers else -1
    answers += [c for c in claims if c.declared and not c.doubted and c.sentence > start]
    if not answers and last.sentence == len(sentences) - 1:
        answers = claims
    revisions = [i for i in range(last.sentence + 1) if _REVISES.search(sentences[i])]
    if revisions and answers:
        later = [claim for claim in claims if claim.sentence >= revisions[-1]]
        answers = [claim for claim in later if claim in answers] or answers + later
    if not answers or answers[-1].doubted:
        return set()
    return set.intersection(*(claim.actions for claim in answers))


def _plain(reply: str) -> str:
    text = unicodedata.normalize("NFKC", reply).casefold()
    for pattern, replacement in _TO_PLAIN_TEXT:
        text = re.sub(pattern, replacement, text)
    numbers = rf"(?<!this )(?<!that )\b(?:{'|'.join(_DIGITS)})\b"
    return re.sub(numbers, lambda word: _DIGITS[word[0]], text)


def _after_label(sentence: str) -> str | None:
    labels = [m for m in _LABEL.finditer(sentence) if not _NOT_THE_ANSWER.fullmatch(m[1] or "")]
    return sentence[labels[0].end() :] if labels else None


def _claim(index: int, sentence: str, find: Finder) -> _Claim | None:
    answer = _after_label(sentence)
    text = sentence if answer is None else answer
    moves = [m for m in find(text) if not _REJECTS.search(text, max(m.start - 80, 0), m.start)]
    if not moves:
        return None
    first = moves[0]
    before, after = text[: first.start], text[first.end :]
    # Moves in an explanation do not count, unless the sentence then offers an alternative.
    explains = _EXPLAINS.search(text, first.end)
    end = explains.start() if explains else len(text)
    goes_on = _GOES_ON.search(text, end)
    resumes = goes_on.start() if goes_on else len(text)
    actions = set.intersection(*(m.actions for m in moves if not end <= m.start < resumes))
    if re.search(r"\d", text[first.end : end]) or _MORE_NUMBERS.search(after):
        actions = set()
    is_listed = text.startswith("- ")
    stands_alone = _OPENS.fullmatch(before) and _ENDORSES.match(after) and not is_listed
    declared = bool(stands_alone or _DECLARES.search(before[-120:]))
    doubted = bool(_DOUBTS.search(before + text[first.end : end]))
    return _Claim(index, actions, answer is not None, declared, doubted)
