"""A report as one HTML page, and as Markdown."""

import base64
import html

from .table import Table, markdown_text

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


def as_markdown(warnings: list[str], tables: list[Table]) -> str:
    items = "".join(f"- {markdown_text(warning)}\n" for warning in warnings)
    parts = [f"## Warnings\n\n{items}"] if warnings else []
    return "\n".join([*parts, *(table.as_markdown() for table in tables)])


def as_html(note: str, warnings: list[str], images: dict[str, bytes], tables: list[Table]) -> str:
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
            *(table.as_html() for table in tables),
            "</html>\n",
        ]
    )
