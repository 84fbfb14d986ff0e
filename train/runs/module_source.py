"""Finding the source code that a name in a user's module depends on, without running that code.

The result leaves out what cannot change a run: comments, docstrings, formatting, and definitions
that the name never refers to. It is the same under every version of Python.
"""

import ast
import importlib.util
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Dotted = tuple[str, ...]
"""The parts of a dotted name, such as `("helpers", "loss")`."""

_LIBRARY_FOLDERS = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
_NEVER_READ = {"dicegym", "__main__", *sys.stdlib_module_names}
_DYNAMIC_LOOKUPS = {("globals",), ("eval",), ("exec",), ("sys", "modules")}
"""Code that uses one of these can reach any definition of its module without naming it."""
_LONGEST_PATH = 12
"""Imports that refer to each other would otherwise make a dotted path grow without end."""
_FIELDS_WITHOUT_EFFECT = {"ctx", "kind", "type_comment"}
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Import = ast.Import | ast.ImportFrom


def canonical(node: object) -> str:
    """Write a syntax tree as text, without docstrings and without what Python's versions vary in.

    Unlike `ast.dump`, this skips empty fields, which newer versions of Python keep adding.
    """
    if isinstance(node, list):
        return f"[{', '.join(canonical(item) for item in node if not _does_nothing(item))}]"
    if isinstance(node, ast.JoinedStr):  # Some versions put empty strings into an f-string.
        values = [v for v in node.values if not (isinstance(v, ast.Constant) and v.value == "")]
        return f"JoinedStr({canonical(values)})"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = (
        f"{name}={canonical(value)}"
        for name, value in sorted(ast.iter_fields(node))
        if name not in _FIELDS_WITHOUT_EFFECT and value is not None and value != []
    )
    return f"{type(node).__name__}({', '.join(fields)})"


def _does_nothing(node: object) -> bool:
    """Tell whether a statement is a docstring, `...` or `pass`."""
    is_bare_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_bare_constant or isinstance(node, ast.Pass)


def references(node: ast.AST) -> Iterator[Dotted]:
    """Yield the names that the code uses, each with the attributes that it looks up on the name."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id, *attributes
    for child in ast.iter_child_nodes(node):
        yield from references(child)


class _Module:
    """A module's top-level statements, sorted by when they matter."""

    def __init__(self, name: str, package: str, statements: list[ast.stmt]) -> None:
        self.name, self.package = name, package
        self.definitions: defaultdict[str, list[ast.stmt]] = defaultdict(list)
        """For each name, the statements that define it. They matter only if the name is used."""
        self.effects: list[ast.stmt] = []
        """The statements that do more than define a name. They matter once the module is loaded."""
        self.import_statements: list[ast.stmt] = []
        self.imported: defaultdict[str, set[Dotted]] = defaultdict(set)
        """For each name that any import in the module binds, and for `*`, what it stands for."""
        for statement in statements:
            for alias, target, _ in _imports_in(statement, package):
                self.imported[alias].add(target)
            if isinstance(statement, _Import):
                self.import_statements.append(statement)
            elif names := _names_defined_by(statement):
                for defined in names:
                    self.definitions[defined].append(statement)
            elif not (_does_nothing(statement) or _is_main_guard(statement)):
                self.effects.append(statement)


def _imports_in(code: ast.AST, package: str) -> Iterator[tuple[str, Dotted, Dotted]]:
    """Yield each name that an import binds, what the name stands for, and what gets imported."""
    for node in ast.walk(code):
        if isinstance(node, ast.Import):
            for alias in node.names:
                path = tuple(alias.name.split("."))
                yield alias.asname or path[0], path if alias.asname else path[:1], path
        elif isinstance(node, ast.ImportFrom):
            parents = (
                package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            )
            source = (*parents, *(node.module.split(".") if node.module else ()))
            for alias in node.names:
                path = source if alias.name == "*" else (*source, alias.name)
                yield alias.asname or alias.name, path, path


def _names_defined_by(statement: ast.stmt) -> list[str]:
    """List the names that a definition or a plain assignment binds. Other statements have none."""
    if isinstance(statement, _Definition):
        return [statement.name]
    if isinstance(statement, ast.Assign):
        targets = statement.targets
    elif isinstance(statement, ast.AnnAssign | ast.AugAssign):
        targets = [statement.target]
    else:
        return []
    nodes = [node for target in targets for node in ast.walk(target)]
    if any(isinstance(node, ast.Attribute | ast.Subscript) for node in nodes):
        return []
    return [node.id for node in nodes if isinstance(node, ast.Name)]


def _is_main_guard(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If) or statement.orelse:
        return False
    return ast.unparse(statement.test) == "__name__ == '__main__'"


def _read_module(name: str, even_if_installed: bool) -> _Module | None:
    """Parse a module's file, since a run imports it afresh. Libraries give `None`."""
    top_name = name.partition(".")[0]
    if top_name in _NEVER_READ:
        return None
    try:
        top = importlib.util.find_spec(top_name)
        if top is None:
            return None
        place = Path(top.origin or next(iter(top.submodule_search_locations or ()), ""))
        if any(map(place.is_relative_to, _LIBRARY_FOLDERS)) and not even_if_installed:
            return None
        if (spec := importlib.util.find_spec(name)) is None:
            return None
        source = Path(spec.origin).read_bytes() if spec.origin else b""  # A namespace package.
        return _Module(name, spec.parent or "", ast.parse(source).body)
    except (ImportError, ValueError, SyntaxError, OSError):
        return None  # It has no source, or its runs will say what is wrong with it.


class UsedSource:
    """Collects the statements of the user's modules that some names depend on."""

    def __init__(self) -> None:
        self.parts: set[str] = set()
        """The statements so far, as canonical text."""
        self._modules: dict[str, _Module | None] = {}
        self._seen: set[tuple[str, Dotted]] = set()

    def add_named(self, module_name: str, attributes: Dotted) -> None:
        """Add what a config names. Its own module is read even if that module is installed."""
        if module := self._load(module_name, even_if_installed=True):
            self.parts.add(module_name)
            self._add_name(module, attributes)

    def add(self, path: Dotted) -> None:
        """Add what a dotted path stands for, which starts with a top-level module."""
        if path and (module := self._load(path[0])):
            self._add_name(module, path[1:_LONGEST_PATH])

    def add_imports_of(self, code: ast.AST) -> None:
        """Add what a script's function gets through the imports in its own body."""
        for alias, target, imported in _imports_in(code, ""):
            self._load_path(imported)
            for name, *attributes in references(code):
                if name == alias:
                    self.add((*target, *attributes))

    def _load(self, name: str, even_if_installed: bool = False) -> _Module | None:
        """Read a module, and add what happens when it is imported."""
        if name not in self._modules:
            self._modules[name] = module = _read_module(name, even_if_installed)
            if module:
                self._load_path(tuple(name.split(".")[:-1]))
                self._add_statements(module, "", module.effects + self._registrations(module))
                for statement in module.import_statements:
                    self._load_imports(module, statement)
        return self._modules[name]

    def _load_path(self, path: Dotted) -> None:
        """Load each module on a dotted path."""
        for end in range(1, len(path) + 1):
            module = self._load(".".join(path[:end]))
            if module is None or module.package != module.name:  # It can have no submodules.
                break

    def _load_imports(self, module: _Module, statement: ast.stmt) -> None:
        for _, _, imported in _imports_in(statement, module.package):
            self._load_path(imported)

    def _registrations(self, module: _Module) -> list[ast.stmt]:
        """List the definitions that have a decorator of the user's, which may register them."""

        def is_users(name: str) -> bool:
            sources = (target[0] for target in module.imported.get(name, ()) if target)
            return name in module.definitions or any(map(self._load, sources))

        return [
            statement
            for _, statements in sorted(module.definitions.items())
            for statement in statements
            if isinstance(statement, _Definition)
            if any(is_users(next(references(each), ("",))[0]) for each in statement.decorator_list)
        ]

    def _add_name(self, module: _Module, dotted: Dotted) -> None:
        """Add what a dotted name means in a module. An empty name means the whole module."""
        if (module.name, dotted) in self._seen:
            return
        self._seen.add((module.name, dotted))
        if not dotted or not _DYNAMIC_LOOKUPS.isdisjoint({dotted[:1], dotted[:2]}):
            for name in [*module.definitions, *module.imported]:
                self._add_name(module, (name,))
            return
        name, attributes = dotted[0], dotted[1:]
        for defined in (name, "__getattr__"):  # A module's `__getattr__` can supply any name.
            self._add_statements(module, defined, module.definitions.get(defined, []))
        for target in module.imported.get(name, ()):
            self.parts.add(f"{module.name}:{name} is {'.'.join(target)}")
            self.add((*target, *attributes))
        for source in module.imported.get("*", ()):
            self.add((*source, *dotted))
        is_package = module.package == module.name
        if is_package and (submodule := self._load(f"{module.name}.{name}")):
            self._add_name(submodule, attributes)

    def _add_statements(self, module: _Module, name: str, statements: list[ast.stmt]) -> None:
        for position, statement in enumerate(statements):
            part = f"{module.name}:{name}:{position} {canonical(statement)}"
            if part not in self.parts:
                self.parts.add(part)
                self._load_imports(module, statement)
                for dotted in references(statement):
                    self._add_name(module, dotted)
