"""Writing a report's sections as one HTML page, and as Markdown. All text is escaped."""

import base64
import re
from collections.abc import Sequence
from html import escape
from typing import NamedTuple


class Cell(NamedTuple):
    text: str
    details: Sequence[str] = ()
    """Lines of small print below the text."""
    is_bold: bool = False


class Table(NamedTuple):
    rows: list[list[Cell]]
    """The first row has the headings, and each row's first cell names the row."""
    caption: str = ""
    is_folded: bool = False
    """Whether the page shows only the caption until the reader clicks on it."""


class Picture(NamedTuple):
    caption: str
    png: bytes


class Section(NamedTuple):
    title: str
    parts: Sequence[Table | Picture] = ()
    note: str = ""
    """A paragraph that is shown below the tables and pictures."""
    warnings: Sequence[str] = ()


_STYLE = """
body{font:15px/1.45 system-ui,sans-serif;max-width:72rem;margin:2rem auto;padding:0 1rem;color:#111}
h1{font-size:1.1rem;color:#555}
h2{margin:2.5rem 0 .5rem}
p,li{max-width:52rem;overflow-wrap:anywhere}
p,small{color:#555}
small{display:block;font-weight:normal;font-size:.8em}
td small{white-space:nowrap}
.scroll{overflow-x:auto}
table{border-collapse:collapse;font-variant-numeric:tabular-nums}
td,th{text-align:left;vertical-align:top;padding:.3rem 1.3rem .3rem 0;border-bottom:1px solid #ddd}
thead th{border-bottom-color:#111}
tbody th{font-weight:normal;white-space:nowrap}
summary{margin:1rem 0 .3rem;cursor:pointer;font-weight:600}
figure{display:inline-block;vertical-align:top;width:33rem;max-width:100%;margin:1rem 2rem 1rem 0}
figcaption{font-weight:600;margin-bottom:.5rem}
img{width:100%}
.warnings{border-left:4px solid #d55e00;padding-left:1rem}
"""


def as_html(sections: Sequence[Section]) -> str:
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width"><title>dicegym report</title>',
        f"<style>{_STYLE}</style><h1>dicegym report</h1>",
    ]
    for section in sections:
        lines.append(f"<h2>{escape(section.title)}</h2>")
        lines += [
            _html_table(p) if isinstance(p, Table) else _html_picture(p) for p in section.parts
        ]
        lines.append(f"<p>{escape(section.note)}</p>")
        if items := "".join(f"<li>{escape(warning)}</li>" for warning in section.warnings):
            lines.append(f'<div class="warnings"><h3>Warnings</h3><ul>{items}</ul></div>')
    return "\n".join([*lines, "</html>\n"])


def _html_cell(cell: Cell, tag: str) -> str:
    text = f"<b>{escape(cell.text)}</b>" if cell.is_bold else escape(cell.text)
    details = "".join(f"<small>{escape(line)}</small>" for line in cell.details if line)
    return f"<{tag}>{text}{details}</{tag}>"


def _html_table(table: Table) -> str:
    head = "".join(_html_cell(cell, "th") for cell in table.rows[0])
    body = "".join(
        f"<tr>{_html_cell(first, 'th')}{''.join(_html_cell(cell, 'td') for cell in rest)}</tr>\n"
        for first, *rest in table.rows[1:]
    )
    text = f'<div class="scroll"><table><thead><tr>{head}</tr></thead>\n{body}</table></div>'
    if not table.caption:
        return text
    state = "" if table.is_folded else " open"
    return f"<details{state}><summary>{escape(table.caption)}</summary>{text}</details>"


def _html_picture(picture: Picture) -> str:
    caption, encoded = escape(picture.caption), base64.b64encode(picture.png).decode()
    image = f'<img alt="{caption}" src="data:image/png;base64,{encoded}">'
    return f"<figure><figcaption>{caption}</figcaption>{image}</figure>"


def as_markdown(sections: Sequence[Section]) -> str:
    """Write the sections without their pictures."""
    blocks = []
    for section in sections:
        tables = [part for part in section.parts if isinstance(part, Table)]
        if section.parts and not tables:
            continue
        blocks += [f"## {section.title}", *map(_markdown_table, tables), _markdown(section.note)]
        if section.warnings:
            blocks += ["### Warnings", "\n".join(f"- {_markdown(w)}" for w in section.warnings)]
    return "\n\n".join(blocks) + "\n"


def _markdown(words: str) -> str:
    return re.sub(r"([\\|`*_<>&$]|\](?=[(\[]))", r"\\\1", " ".join(words.split()))


def _markdown_cell(cell: Cell) -> str:
    text = f"**{_markdown(cell.text)}**" if cell.is_bold else _markdown(cell.text)
    return f"{text} {_markdown(', '.join(filter(None, cell.details)))}".strip()


def _markdown_table(table: Table) -> str:
    headings, *body = ([_markdown_cell(cell) for cell in row] for row in table.rows)
    lines = [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *body)]
    return "\n".join([f"### {_markdown(table.caption)}\n"] * bool(table.caption) + lines)
