"""YAML and JSON as people write them.

PyYAML parses, and the values are read here: it would take `3e-4` for a word, `010` for eight,
and the second of two equal keys without a word.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from .text import read_text, scalar

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_VALUES = 100_000
"""Counted with every alias spelt out."""

_COMMA = re.compile(r"[-+]?[0-9.]+(?:,[0-9]+)+(?:[eE][-+]?[0-9]+)?")
_NOTHING = ("", "~", "null")
Place = tuple[str | int, ...]


class Document:
    """`data` is the text's value, with numbers read as numbers. `lines` says where each stands."""

    def __init__(self, text: str, source: str) -> None:
        self.source = source
        self.lines: dict[Place, int] = {}
        self._count = 0
        # Text pasted from a web page or a chat brings these along.
        text = re.sub(r"(?m)^```\w*$", "", text.replace("\N{NO-BREAK SPACE}", " "))
        if text.lstrip().startswith("{"):
            text = text.replace("\t", " ")  # JSON may be indented with tabs.
        try:
            self._check_size(text)
            root = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            problem = error.problem or ""
            if "'\\t'" in problem:
                problem = "a tab, where YAML takes spaces only"
            raise self.error(
                error.problem_mark.line + 1 if error.problem_mark else 1, problem
            ) from None
        except yaml.YAMLError as error:
            raise ValueError(f"{source} is not YAML text: {str(error).splitlines()[0]}") from None
        self.data = None if root is None else self._read(root, ())

    @classmethod
    def read(cls, path: Path, name: object = None) -> "Document":
        """`name` is what messages call it, if not by its path."""
        return cls(read_text(path, MAX_BYTES), str(name or path))

    def error(self, line: int | None, problem: str) -> ValueError:
        return ValueError(f"{self.source}{f', line {line}' if line else ''}: {problem}")

    def line_of(self, place: Place) -> int | None:
        """The line of a place, or of the nearest one around it that the text has."""
        place = tuple(part.lower() if isinstance(part, str) else part for part in place)
        found = (self.lines.get(place[:depth]) for depth in range(len(place), 0, -1))
        return next((line for line in found if line), None)

    def _check_size(self, text: str) -> None:
        depth = values = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            values += isinstance(event, yaml.NodeEvent)
            if values > MAX_VALUES:
                raise self.error(None, f"it holds over {MAX_VALUES:,} values")
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self.error(None, f"it nests more than {MAX_DEPTH} levels deep")

    def _read(self, node: yaml.Node, place: Place) -> Any:
        line = node.start_mark.line + 1
        self._count += 1
        if self._count > MAX_VALUES or len(place) > MAX_DEPTH:
            raise self.error(line, f"over {MAX_VALUES:,} values or {MAX_DEPTH} levels, by aliases")
        if not re.fullmatch(r"tag:yaml.org,2002:\w+", node.tag):
            raise self.error(line, f"the tag {node.tag} is not read: write plain values")
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*place, i)) for i, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._read_mapping(node, place)
        assert isinstance(node, yaml.ScalarNode)
        word = node.value.strip()
        if _COMMA.fullmatch(word):
            raise self.error(line, f"{word} has a comma: write 0.5 or 1_000, and lists as [1, 2]")
        return None if node.style is None and word.lower() in _NOTHING else scalar(word)

    def _read_mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(line, "a key must be a word")
            name = key.value.strip()
            if name == "<<":
                parts = self._read(value, (*place, name))
                for part in reversed(parts if isinstance(parts, list) else [parts]):
                    if not isinstance(part, dict):
                        raise self.error(line, "<< merges mappings only")
                    merged |= part
                continue
            inner = (*place, name.lower())
            if inner in self.lines:
                raise self.error(line, f"{name} was given already, on line {self.lines[inner]}")
            self.lines[inner] = line
            own[name] = self._read(value, inner)
        return merged | own


def read_setting(text: str, flag: str) -> tuple[str, Any]:
    """A command line's `key=value`."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise ValueError(f"{flag} takes key=value, not {text!r}")
    document = Document(value, f"{flag} {text}")
    return key.strip(), document.data
