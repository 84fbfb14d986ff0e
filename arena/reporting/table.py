"""A report's table of estimates, as HTML, Markdown and CSV. Users' names stay text in each."""

import csv
import html
import io
import re
from typing import Any, NamedTuple

import numpy as np

from .aggregates import Estimate


def markdown_text(words: str) -> str:
    return re.sub(r"([\\|`*_<>&$]|\](?=[(\[]))", r"\\\1", " ".join(words.split()))


class Table(NamedTuple):
    name: str
    title: str
    note: str
    headings: list[str]
    rows: list[tuple[list[Any], Estimate]]
    """The last heading is the estimate's."""

    def cells(self) -> list[list[str]]:
        def shown(e: Estimate) -> str:
            return f"{e.value:z.3f}" + (
                "" if np.isnan(e.low) else f" [{e.low:z.3f}, {e.high:z.3f}]"
            )

        return [self.headings, *([*map(str, words), shown(e)] for words, e in self.rows)]

    def as_html(self) -> str:
        rows = (
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for number, row in enumerate(self.cells())
            for tag in ["td" if number else "th"]
        )
        body = "".join(f"<tr>{row}</tr>\n" for row in rows)
        return f"<h2>{self.title}</h2><p>{html.escape(self.note)}</p><table>\n{body}</table>"

    def as_markdown(self) -> str:
        head, *rows = (f"| {' | '.join(map(markdown_text, row))} |" for row in self.cells())
        rule = "|---" * len(self.headings) + "|"
        return "\n".join(
            [f"## {self.title}\n", markdown_text(self.note), "", head, rule, *rows, ""]
        )

    def as_csv(self) -> str:
        def text(cell: Any) -> Any:
            """A spreadsheet would run these as formulas."""
            runs = isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell)
            return f"'{cell}" if runs else cell

        writer = csv.writer(file := io.StringIO(), lineterminator="\n")
        writer.writerow([*self.headings, "low", "high"])
        for words, estimate in self.rows:
            writer.writerow(
                [*map(text, words), *("" if np.isnan(x) else f"{x:.6g}" for x in estimate)]
            )
        return file.getvalue()
