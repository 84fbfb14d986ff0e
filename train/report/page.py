"""A report as one HTML page and as Markdown, and its tables as CSV. Users' names stay text."""

import base64
import html
import math
import re

import pandas as pd

from .tables import TitledTable

_TITLES = {
    "steps": "Learning curves by steps",
    "games": "Learning curves by games played",
    "seconds": "Learning curves by time",
    "overall": "Across tasks",
    "sweeps": "Sweeps",
    "extra": "Extra evaluations",
    "metrics": "Metrics that the algorithms reported",
}
_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}"
    "img{width:36rem;max-width:100%}"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "td,th{text-align:left;padding:.2rem 1.5rem .2rem 0;border-bottom:1px solid #ddd}"
)


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Write a table's cells for people, with each estimate and its interval in one."""

    def shown(value: float, low: float, high: float) -> str:
        if math.isnan(value):
            return ""
        return f"{value:z.3f}" + ("" if math.isnan(low) else f" [{low:z.3f}, {high:z.3f}]")

    estimates = [shown(*row) for row in frame.iloc[:, -3:].to_numpy()]
    return frame.iloc[:, :-3].map(str).assign(**{frame.columns[-3]: estimates})


def as_csv(frame: pd.DataFrame) -> str:
    """Write a table for a spreadsheet, which would run a name such as `=1+1` as a formula."""
    safe = frame.replace(r"^(?=\s*[=+@-]|[\t\r])", "'", regex=True)
    return str(safe.to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def _markdown_text(words: str) -> str:
    return re.sub(r"([\\|`*_<>&$]|\](?=[(\[]))", r"\\\1", " ".join(words.split()))


def as_markdown(warnings: list[str], tables: list[TitledTable]) -> str:
    items = "".join(f"- {_markdown_text(warning)}\n" for warning in warnings)
    parts = [f"## Warnings\n\n{items}"] if warnings else []
    for table in tables:
        cells = as_text(table.frame).map(_markdown_text)
        rows = [cells.columns, ["---"] * cells.shape[1], *cells.to_numpy()]
        body = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        parts.append(f"## {table.title}\n\n{_markdown_text(table.note)}\n\n{body}")
    return "\n".join(parts)


def _html_table(table: TitledTable) -> str:
    style = as_text(table.frame).style.format(escape="html").hide().set_uuid(table.name)
    heading = f"<h2>{table.title}</h2><p>{html.escape(table.note)}</p>"
    return f"{heading}{style.to_html(exclude_styles=True)}"


def as_html(
    note: str, warnings: list[str], images: dict[str, bytes], tables: list[TitledTable]
) -> str:
    items = "".join(f"<li>{html.escape(warning)}</li>" for warning in warnings)
    pictures = (
        f'<h2>{title}</h2><img alt="{title}" src="data:image/png;base64,{encoded}">'
        for name, png in images.items()
        for title, encoded in [(_TITLES[name], base64.b64encode(png).decode())]
    )
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    return "\n".join(
        [
            f'<!doctype html><html lang="en">{head}<title>dicegym report</title>',
            f"<style>{_STYLE}</style><h1>dicegym report</h1><p>{html.escape(note)}</p>",
            f"<h2>Warnings</h2><ul>{items}</ul>" if warnings else "",
            *pictures,
            *map(_html_table, tables),
            "</html>\n",
        ]
    )
