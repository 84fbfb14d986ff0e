"""YAML and JSON files. ruamel.yaml parses them, and scalars stay text until a reader types them."""

import contextlib
import io
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from .errors import InputError, located
from .text import Scalar, interpret, read_text

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_VALUES = 100_000
"""Counted with every alias spelt out."""

_NULLS = ("", "~", "null")
_CORE = "tag:yaml.org,2002:"


def read_yaml(path: Path, name: object = None) -> Any:
    """A file's data. `name` is what messages call it, if not by its path."""
    text = read_text(path, MAX_BYTES)
    with located(name or path):
        return parse_yaml(text)


def parse_yaml(text: str, numbered: bool = True) -> Any:
    """Lists, dicts, `None` and `Scalar`s, which know their line if `numbered`."""
    # Text pasted from a web page or a chat brings these along.
    text = re.sub(r"(?m)^```\w*\r?$", "", text.replace("\N{NO-BREAK SPACE}", " "))
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON may be indented with tabs.
    yaml = YAML()
    yaml.Constructor = _Constructor
    yaml.constructor.numbered = numbered
    try:
        _check_limits(text)
        return _plain(yaml.load(text))
    except MarkedYAMLError as error:
        problem = error.problem.replace("character '\\t'", "a tab")
        raise InputError(f"line {error.problem_mark.line + 1}: {problem}") from None
    except (YAMLError, ValueError, AssertionError) as error:
        raise InputError(str(error).splitlines()[0]) from None


def read_setting(text: str, flag: str) -> tuple[str, Any]:
    """A command line's `key=value`."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{flag} takes key=value, not {text!r}")
    with located(f"{flag} {text}"):
        return key.strip(), parse_yaml(value, numbered=False)


def as_yaml(data: Any) -> str:
    """Text that reads back as `data`, here and in other programs."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver, yaml.Representer = _Resolver, _Representer
    yaml.version, yaml.allow_unicode = (1, 1), False  # Version 1.1 is what PyYAML reads.
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(data, text := io.StringIO())
    return text.getvalue().removeprefix("%YAML 1.1\n---").lstrip()


def _check_limits(text: str) -> None:
    """Before anything is built: aliases can make a short text stand for endless data."""
    values, open_nodes, sizes = 0, [], {}
    for event in YAML(typ="safe", pure=True).parse(text):
        line, tag = event.start_mark.line + 1, getattr(event, "tag", None)
        if tag and tag != "!" and not re.fullmatch(rf"{_CORE}\w+", tag):
            raise InputError(f"line {line}: the tag {tag} is not read: write plain values")
        if isinstance(event, events.CollectionStartEvent):
            open_nodes.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # Until it ends, an alias of it would be a loop.
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor] = values - before
        is_alias = isinstance(event, events.AliasEvent)
        values += sizes.get(event.anchor, 1) if is_alias else isinstance(event, events.NodeEvent)
        if values > MAX_VALUES:
            raise InputError(f"it holds over {MAX_VALUES:,} values{', by aliases' * is_alias}")
        if len(open_nodes) > MAX_DEPTH:
            raise InputError(f"it nests more than {MAX_DEPTH} levels deep")


class _Constructor(RoundTripConstructor):
    """The library's own types would take `010` for eight, and `"0.003"` always for a word."""

    numbered = True

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if not isinstance(node, nodes.ScalarNode):
            return super().construct_object(node, deep)
        if node.ctag.handle and node.ctag.suffix in ("str", "float"):  # As `as_yaml` writes them.
            return node.value if node.ctag.suffix == "str" else float(node.value)
        scalar = Scalar(node.value.strip())
        scalar.line = node.start_mark.line + 1 if self.numbered else None
        return None if node.style is None and scalar.lower() in _NULLS else scalar

    def flatten_mapping(self, node: Any) -> Any:
        """The library takes one `<<` in a mapping, and people write several."""
        merges = [pair for pair in node.value if pair[0].tag == f"{_CORE}merge"]
        if len(merges) > 1:
            lists = [v.value if isinstance(v, nodes.SequenceNode) else [v] for _, v in merges]
            parts = [part for each in reversed(lists) for part in each]
            node.value = [pair for pair in node.value if pair not in merges]
            node.value.append((merges[0][0], nodes.SequenceNode(f"{_CORE}seq", parts)))
        return super().flatten_mapping(node)


def _plain(data: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise InputError(f"it nests more than {MAX_DEPTH} levels deep, by aliases")
    if isinstance(data, list):
        return [_plain(item, depth + 1) for item in data]
    if not isinstance(data, Mapping):
        return data
    if not all(isinstance(key, str) for key in data):
        raise InputError("a key must be a word")
    return {key: _plain(value, depth + 1) for key, value in data.items()}


def _is_misread(text: str) -> bool:
    with contextlib.suppress(InputError):
        return text.lower() in _NULLS or interpret(Scalar(text.strip())) != text
    return True


class _Resolver(VersionedResolver):
    """Makes the writer spell out `!!str` before text that would be read as something else."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        quoted = kind is nodes.ScalarNode and implicit == (False, True)
        return (
            Tag(suffix="")
            if quoted and _is_misread(value)
            else super().resolve(kind, value, implicit)
        )


class _Representer(SafeRepresenter):
    def represent_data(self, data: Any) -> Any:
        if isinstance(data, str) and _is_misread(data):
            return self.represent_scalar(f"{_CORE}str", data, style='"')
        if isinstance(data, float) and not math.isfinite(data):
            return self.represent_scalar(f"{_CORE}float", str(data))
        return super().represent_data(data)
