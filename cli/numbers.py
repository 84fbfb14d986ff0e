"""Whole numbers and lists of them on the command line, spelled as they are in a config file."""

import re
from typing import cast

from typer import BadParameter, Option
from typer.models import OptionInfo

from dicegym.common.text import normalize

_RANGE = re.compile(r"(.*\d)\s*-\s*(\d.*)")
_LONGEST_LIST = 10**6
"""This limit keeps a mistyped range from exhausting the memory."""


def integer_option(
    *names: str, help: str, metavar: str = "N", least: int | None = None
) -> OptionInfo:
    """Declare an option whose value is a whole number, such as `10000`, `10_000` or `1e4`."""

    def read_integer(given: str | int) -> int:
        number = normalize(given)
        if type(number) is not int:
            raise BadParameter(f"{given!r} is not a whole number such as 10000, 10_000 or 1e4")
        if least is not None and number < least:
            raise BadParameter(f"it must be {least} or more, not {number}")
        return number

    return cast(OptionInfo, Option(*names, parser=read_integer, metavar=metavar, help=help))


def read_integers(given: str) -> list[int]:
    """Read a list such as `0-3,7`. A range includes both of its ends."""
    numbers: list[int] = []
    for part in given.split(","):
        ends = found.groups() if (found := _RANGE.fullmatch(part)) else (part, part)
        first, last = map(normalize, ends)
        if not (type(first) is int and type(last) is int):
            raise BadParameter(f"{given!r} is not a list of whole numbers such as 2, 0-3 or 0-3,7")
        if first > last:
            raise BadParameter(f"the range {part.strip()} is empty: write its lower end first")
        if len(numbers) + last - first >= _LONGEST_LIST:
            raise BadParameter(f"{given!r} lists more than {_LONGEST_LIST:,} numbers")
        numbers += range(first, last + 1)
    return numbers
