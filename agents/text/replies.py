"""Finding the move in a language model's reply.

The move must follow a label such as "Move:", or be the whole reply. A move that is only mentioned
in prose does not count.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping

from dicegym.envs.core.words import Mention

Finder = Callable[[str], Iterable[Mention]]

_THOUGHTS = "(?:think|thinking|thought|reasoning)"
_REASONING = re.compile(
    rf"""\A.*(?:</{_THOUGHTS}>|assistantfinal|<\|channel\|>final<\|message\|>)
    | (?:<{_THOUGHTS}>|\Aanalysis(?=\w)|<\|channel\|>analysis).*  # Reasoning that was cut off.
    """,
    re.DOTALL | re.VERBOSE,
)
_KEY = "(?:move|answer|action)"
_LABELLED = re.compile(
    rf"""<{_KEY}>(?P<tagged>[^<]*)</{_KEY}>
    | \\boxed\{{(?P<boxed>(?:[^{{}}]|\{{[^{{}}]*\}})*)\}}
    | "(?:final[_\ ])?{_KEY}"\s*:\s*(?P<value>"[^"]*"|[^,}}\n]*)
    | \b(?:(?:(?:my|final)\ )*{_KEY}[*_`]*:|(?:the\ |my\ )?final\ answer\ is)
      [\s*_`:$]*+(?!\\boxed|<{_KEY}>)(?=(?P<line>.*))
    # Another word before the label, as in "Alternative move:", leaves open what the answer is.
    | \b(?!my\ |final\ )\w+\ [*_`]*{_KEY}[*_`]*:(?P<qualified>)
    """,
    re.VERBOSE,
)
_MARKUP = re.compile(r"~~.*?~~|```\w*\n|\\(?:text|math)[a-z]*|<\|\w+\|>|[*_`#$\"'\[\]{}<>\\]")
# A labelled move may be followed by a remark, if punctuation or one of these words sets it off.
_REMARK = re.compile(r" ?[.!] |,| \(| - | (?:skips|locks|topples|takes|because|since)\b")
_ALTERNATIVE = re.compile(r"\A\W*\d|\bor\b|\band (?:die )?\d|\?")


def named_actions(reply: str, listed: Mapping[str, int], find: Finder) -> set[int]:
    """Return the actions that the reply's answer could mean, or none if it has no single answer.

    `listed` maps each line of the prompt's list of moves to its action. An answer that repeats such
    a line counts as that action, even if the line's remarks mention other moves.
    """
    text = _REASONING.sub("", unicodedata.normalize("NFKC", reply).casefold().strip())
    labelled = [found[found.lastgroup or 0] for found in _LABELLED.finditer(text)]
    answer = labelled[-1] if labelled else text.removeprefix("- ")
    answer = " ".join(_MARKUP.sub(" ", answer).split()).rstrip(" .!")
    if answer in listed:
        return {listed[answer]}
    moves = list(find(answer))
    if not moves or moves[0].start:
        return set()
    rest = answer[moves[0].end :].removeprefix(")")
    if rest and not (labelled and _REMARK.match(rest) and not _ALTERNATIVE.search(rest)):
        return set()
    return set.intersection(*(move.actions for move in moves))
