"""Makes a site of Markdown that is written to be read on GitHub as well.

- The navigation is the home page's tables of pages, under their headings.
- A link to a file outside docs/ leads to a page that shows the file.
- A comment such as `<!-- autoclass:: package.Class -->` is that directive of autodoc.
"""

import html
import importlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, NDArray
from pygments.lexers.special import TextLexer
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.util.typing import stringify_annotation

_log = logging.getLogger(__name__)
_AUTODOC = re.compile(r"(?ms)^<!-- (auto\w+:: .*?)\s*-->$")
_LISTED_PAGE = re.compile(r"(?m)^\| \[([^]]+)\]\(([\w/-]+)\.md\)")
_LOADED = re.compile(r'<(?:\w+ [^>]*\bsrc|link [^>]*\bhref)="([^"?#]+)')
_LANGUAGES = {".py": "python", ".yaml": "yaml", ".toml": "toml", ".md": "markdown"}


def _navigation(home: str) -> str:
    trees = ""
    for section in home.split("\n## ")[1:]:
        if pages := _LISTED_PAGE.findall(section):
            entries = "".join(f"{title} <{page}>\n" for title, page in pages)
            trees += f"\n```{{toctree}}\n:hidden:\n:caption: {section.splitlines()[0]}\n"
            trees += f"\n{entries}```\n"
    return trees


def _outside_link(page: str) -> re.Pattern[str]:
    """Matches a link that leaves docs/. The groups are the way up to docs/, and the file's path."""
    return re.compile(rf"\]\(((?:\.\./){{{page.count('/')}}})\.\./([^)]+)\)")


def _adapt_page(app: Sphinx, page: str, source: list[str]) -> None:
    for module in map(importlib.import_module, re.findall(r"automodule:: (\S+)", source[0])):
        # autodoc would skip in silence the names that are loaded on first use.
        vars(module).update({name: getattr(module, name) for name in module.__all__})
    text = _outside_link(page).sub(r"](\1source/\2.html){.external}", source[0])
    text = _AUTODOC.sub(r"```{eval-rst}\n.. \1\n```", text)
    source[0] = text + _navigation(text) if page == app.config.root_doc else text


def _keep_colons(app: Sphinx, kind: str, *rest: Any) -> None:
    """Napoleon takes whatever precedes an attribute's first colon for its type, so nothing does."""
    lines = rest[-1]
    if kind in ("attribute", "property") and lines and lines[0]:
        lines[0] = f": {lines[0]}"


def _shorten_types(app: Sphinx, *rest: Any) -> tuple[str | None, ...]:
    """NumPy's aliases by their names. Spelt out, they fill a screen."""
    parts = rest[-2:]
    for name, alias in {"ArrayLike": ArrayLike, "ndarray": NDArray[Any]}.items():
        spelt_out = stringify_annotation(alias, "smart")
        parts = tuple(part and part.replace(spelt_out, name) for part in parts)
    return parts


def _source_pages(app: Sphinx) -> Iterator[tuple[str, dict[str, Any], str]]:
    for page in sorted(app.env.found_docs):
        for _, name in _outside_link(page).findall(app.env.doc2path(page).read_text("utf-8")):
            if not (file := app.srcdir.parent / name).is_file():
                _log.warning("the link to %s leads to no file", name, location=page)
                continue
            language = _LANGUAGES.get(file.suffix, "none")
            code = app.builder.highlighter.highlight_block(file.read_text("utf-8"), language)
            title = html.escape(name)
            yield f"source/{name}", {"title": title, "body": f"<h1>{title}</h1>{code}"}, "page.html"


def _check_what_pages_load(app: Sphinx, error: Exception | None) -> None:
    for page in Path(app.outdir).rglob("*.html"):
        for address in _LOADED.findall(page.read_text("utf-8")):
            if not (page.parent / address).is_file():
                _log.warning("%s loads %s, which is not part of the site", page.name, address)


def setup(app: Sphinx) -> None:
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", _adapt_page)
    app.connect("autodoc-process-docstring", _keep_colons, priority=400)
    app.connect("autodoc-process-signature", _shorten_types)
    app.connect("html-collect-pages", _source_pages)
    app.connect("build-finished", _check_what_pages_load)
