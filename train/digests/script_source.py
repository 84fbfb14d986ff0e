"""Describing what the calling script or notebook has defined, for a digest.

A script cannot be imported afresh as a module can. So this starts from its live functions and
classes, and follows the global variables that they use, whose values count too.
"""

import ast
import contextlib
import dataclasses
import dis
import functools
import inspect
import linecache
import os
import re
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Protocol, runtime_checkable

from dicegym.common.imports import MAIN
from .module_source import Dotted, Name, UsedSource, canonical, references

_ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@runtime_checkable
class _Array(Protocol):
    """An array or a scalar of NumPy, torch or JAX."""

    def tolist(self) -> object: ...


def describe_script_object(value: object) -> list[str]:
    """Describe an object of the script as text, with the code and the values that it uses."""
    describer = _Describer()
    return [*describer.describe(value), *describer.modules.parts()]


class _Describer:
    def __init__(self) -> None:
        self.modules = UsedSource()
        """What the script's code uses of the user's modules."""
        self._seen: dict[int, tuple[int, object]] = {}
        """The objects seen so far by their ids, each with its position in that order.

        The object itself is kept so that Python cannot reuse its id.
        """

    def describe(self, value: object) -> Iterator[str]:
        if isinstance(value, _Array) and not isinstance(value, type):
            yield ascii(value.tolist())
        elif isinstance(value, str | bytes | int | float | complex | range | None):
            yield ascii(value)
        elif isinstance(value, os.PathLike):
            yield ascii(os.fspath(value))
        elif isinstance(value, tuple):
            yield f"{len(value)} items"
            for item in value:
                yield from self.describe(item)
        # A set's order changes from one process to the next, so its items are sorted.
        elif isinstance(value, set | frozenset):
            items = sorted(value, key=lambda item: _ADDRESS.sub("", repr(item)))
            yield from self.describe(tuple(items))
        elif id(value) in self._seen:
            yield f"object {self._seen[id(value)][0]} again"
        else:
            self._seen[id(value)] = len(self._seen), value
            yield from self.describe(self._contents(value))

    def _contents(self, value: object) -> tuple[object, ...]:
        """List the parts of an object that go into its description.

        A library's function or class is described only by its name. Apart from the types that are
        handled here, an instance has parts only if the script defines its class.
        """
        if isinstance(value, Mapping | list):
            return tuple(value.items() if isinstance(value, Mapping) else value)
        if isinstance(value, ModuleType):
            self.modules.add(Name(value.__name__))
            return (value.__name__,)
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, functools.cached_property):
            return (value.func,)
        if inspect.ismethod(value):
            return value.__func__, value.__self__
        if isinstance(value, FunctionType) and value.__globals__.get("__name__") == MAIN:
            return self._function_contents(value)
        if isinstance(value, type) and value.__module__ == MAIN:
            return _class_contents(value)
        if callable(value) and (wrapped := inspect.unwrap(value)) is not value:
            return (wrapped,)
        if isinstance(value, classmethod):
            return (value.__func__,)
        if isinstance(value, (type, FunctionType, BuiltinFunctionType)):
            self.modules.add(Name(value.__module__ or "", tuple(value.__qualname__.split("."))))
            return (value.__qualname__,)
        if dataclasses.is_dataclass(value):
            return type(value), [getattr(value, each.name) for each in dataclasses.fields(value)]
        return (type(value), _attributes_of(value)) if type(value).__module__ == MAIN else ()

    def _function_contents(self, function: FunctionType) -> tuple[object, ...]:
        code, script = function.__code__, function.__globals__
        names = {i.argval for i in _instructions(code) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        used: set[Dotted] = {(name,) for name in names}
        if sources := _source_of(code):
            text = canonical(sources)
            used = {each for source in sources for each in references(source) if each[0] in names}
            for source in sources:
                self.modules.add_imports_of(source)
        else:  # Code from `python -c` or `exec` has only its bytecode, which varies with Python.
            text = repr([(i.opname, _argument(i)) for i in _instructions(code)])
        variables = {}
        for name, *attributes in sorted(used):
            if isinstance(value := script.get(name), ModuleType):
                self.modules.add(Name(value.__name__, tuple(attributes)))
                value = value.__name__
            variables[name] = value
            # Of another module's object, such as parsed arguments, the attributes in use count.
            if attributes and attributes[0] in (fields := _attributes_of(value)):
                variables[f"{name}.{attributes[0]}"] = fields[attributes[0]]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The enclosing function has not set it.
                variables[name] = cell.cell_contents
        return text, function.__defaults__, function.__kwdefaults__, sorted(variables.items())


def _attributes_of(value: object) -> Mapping[str, object]:
    return {} if isinstance(value, type) else getattr(value, "__dict__", {})


def _class_contents(cls: type) -> tuple[object, ...]:
    """List a class's bases and members, without those that Python or a decorator has generated."""

    def is_written_by_the_user(name: str, member: object) -> bool:
        if not (name.startswith("_") and name.endswith("_")):
            return name != "_abc_impl"
        if not isinstance(member, FunctionType):
            return False
        written = inspect.unwrap(member)
        return inspect.isfunction(written) and written.__code__.co_qualname.endswith(
            f"{cls.__name__}.{name}"
        )

    members = {k: v for k, v in sorted(vars(cls).items()) if is_written_by_the_user(k, v)}
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return cls.__qualname__, cls.__bases__, members, [(f.name, f.default_factory) for f in fields]


def _source_of(code: CodeType) -> list[_Function]:
    """Find a function in its file or notebook cell. Several lambdas may share one line."""
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return []

    def is_the_function(node: _Function) -> bool:
        if isinstance(node, ast.Lambda):
            return (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno)
        first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        return (code.co_name, code.co_firstlineno) == (node.name, first_line)

    return [n for n in ast.walk(tree) if isinstance(n, _Function) and is_the_function(n)]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the bytecode of a function and of the functions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _argument(instruction: dis.Instruction) -> list[str]:
    is_code = isinstance(instruction.argval, CodeType)
    return [] if is_code else describe_script_object(instruction.argval)
