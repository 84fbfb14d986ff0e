"""YAML and JSON files. PyYAML parses them, and scalars stay text until a reader converts them."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from .errors import InputError, located
from .text import WITH_COMMA, Scalar, interpret, line_of, read_text

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_VALUES = 100_000
"""The most values in one file, counted with every alias expanded."""

_NULLS = ("", "~", "null")
_STANDARD_TAG = "tag:yaml.org,2002:"
_STR, _FLOAT, _MERGE = (_STANDARD_TAG + name for name in ("str", "float", "merge"))
_JSON_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*"?)|(?<!\S)//.*')


def read_yaml(path: Path, name: object = None) -> Any:
    """Read a YAML or JSON file. Error messages refer to it by `name` if given, or else by path."""
    text = read_text(path, MAX_BYTES).replace("\N{NO-BREAK SPACE}", " ")
    if path.suffix.lower() in (".json", ".jsonc"):  # Without comments and tabs, JSON is YAML.
        text = _JSON_STRING_OR_COMMENT.sub(r"\1", text).replace("\t", " ")
    with located(name or path):
        return parse_yaml(text)


def read_setting(text: str, flag: str) -> tuple[str, Any]:
    """Split a command line's `key=value`, and parse the value."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{flag} takes key=value, not {text!r}")
    with located(f"{flag} {text}"):
        return key.strip(), parse_yaml(value, numbered=False)


def parse_yaml(text: str, numbered: bool = True) -> Any:
    """Parse into lists, dicts, `None` and `Scalar`s, which record their line if `numbered`."""
    try:
        return _Loader(text, numbered).get_single_data()
    except yaml.MarkedYAMLError as error:
        problem = str(error.problem).replace("character '\\t'", "a tab")
        raise InputError(f"line {getattr(error.problem_mark, 'line', 0) + 1}: {problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(str(error).splitlines()[0]) from None


def as_yaml(data: object) -> str:
    """Return YAML text that both `parse_yaml` and other programs read back as `data`."""
    return str(yaml.dump(data, Dumper=_Dumper, sort_keys=False, default_flow_style=None))


class _Loader(yaml.SafeLoader):
    """A loader that keeps all scalars as text, to be converted later.

    PyYAML's own conversion would surprise users: it reads `3e-4` as a string, and `010` as octal.
    """

    yaml_implicit_resolvers = {"<": [(_MERGE, re.compile("<<$"))]}  # noqa: RUF012
    DEFAULT_SCALAR_TAG = "untagged"  # type: ignore[misc]

    def __init__(self, text: str, numbered: bool) -> None:
        super().__init__(text)
        self._numbered = numbered
        self._depth = self._values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Enforce the size limits. With aliases, a short text can stand for endless data."""
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        tag, is_alias = getattr(event, "tag", None), isinstance(event, yaml.AliasEvent)
        if tag and tag != "!" and not tag.removeprefix(_STANDARD_TAG).isalpha():
            line = event.start_mark.line + 1
            raise InputError(f"line {line}: the tag {tag} is not read: write plain values")
        if self._depth > MAX_DEPTH:
            raise InputError(f"it nests more than {MAX_DEPTH} levels deep")
        values_before = self._values
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        # If the aliased node has no size yet, then it contains itself, and is infinite.
        if is_alias:
            self._values += getattr(node, "size", MAX_VALUES + 1)
        else:
            self._values += 1
            node.size = self._values - values_before
        if self._values > MAX_VALUES:
            raise InputError(f"it holds over {MAX_VALUES:,} values{', by aliases' * is_alias}")
        return node

    def _text(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise InputError(f"line {node.start_mark.line + 1}: a key must be a word")
        # JSON escapes a character above U+FFFF as a surrogate pair, which PyYAML does not join.
        node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
        scalar = Scalar(node.value.strip())
        scalar.line = node.start_mark.line + 1 if self._numbered else None
        return str(node.value) if node.tag == _STR else scalar

    def compose_mapping_node(self, anchor: Any) -> Any:
        """Refuse a key that is given twice, where PyYAML would keep the second value."""
        node: Any = super().compose_mapping_node(anchor)
        own = [self._text(key) for key, _ in node.value if key.tag != _MERGE]
        if twice := [key for key, count in Counter(reversed(own)).items() if count > 1]:
            raise InputError(f"{line_of(twice[0])}{twice[0]} is given twice")
        for number, (key, _) in enumerate(node.value):
            key.value = f"<<{number}" if key.tag == _MERGE else key.value
        node.own_keys = {*own}
        return node

    def construct_object(self, node: Any, deep: bool = False) -> object:
        if node.id == "sequence":
            return self.construct_sequence(node)
        if node.id == "mapping":
            self.flatten_mapping(node)
            data = {self._text(key): self.construct_object(value) for key, value in node.value}
            # A mapping's own keys override merged keys, whatever their letter case.
            taken = {key.lower() for key in node.own_keys}
            return {k: v for k, v in data.items() if k in node.own_keys or k.lower() not in taken}
        if node.tag == _FLOAT:
            return self.construct_yaml_float(node)
        return None if node.style is None and node.value.lower() in _NULLS else self._text(node)


class _Dumper(yaml.SafeDumper):
    """A dumper that writes an explicit tag on any value that would be read back as another type."""

    def emit(self, event: yaml.Event) -> None:
        if isinstance(event, yaml.ScalarEvent) and event.tag in (_STR, _FLOAT):
            scalar = Scalar(event.value.strip())
            is_text = WITH_COMMA.fullmatch(scalar) is None and interpret(scalar) == event.value
            if (is_text and scalar.lower() not in _NULLS) != (event.tag == _STR):
                event.implicit = False, False
        super().emit(event)
