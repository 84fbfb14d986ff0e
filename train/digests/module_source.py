"""Finding the source code that a name in a user's module depends on, without running that code.

The result leaves out what cannot change a run: comments, docstrings, formatting, and definitions
that the name never refers to. It is the same under every version of Python.
"""

import ast
import importlib.util
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

Dotted = tuple[str, ...]
"""The parts of a dotted name, such as `("helpers", "loss")`."""

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_NEVER_READ = {"dicegym", "__main__", *sys.stdlib_module_names}
_DYNAMIC_LOOKUPS = {("globals",), ("eval",), ("exec",), ("sys", "modules")}
"""Code that uses one of these can reach any definition of its module without naming it."""
_FIELDS_WITHOUT_EFFECT = {"ctx", "kind", "type_comment"}
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Import = ast.Import | ast.ImportFrom


class Name(NamedTuple):
    """A reference to an object in a module. If `attributes` is empty, it means the whole module."""

    module: str
    attributes: Dotted = ()

    def followed_by(self, attributes: Dotted) -> "Name":
        return Name(self.module, (*self.attributes, *attributes))


def canonical(node: object) -> str:
    """Write a syntax tree as text that omits docstrings, and is the same in all Python versions.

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
    """A module's top-level statements, split into definitions, imports and side effects."""

    def __init__(self, name: str, package: str, statements: list[ast.stmt]) -> None:
        self.name, self.package = name, package
        self.definitions: defaultdict[str, list[ast.stmt]] = defaultdict(list)
        """For each name, the statements that define it. They matter only if the name is used."""
        self.effects: list[ast.stmt] = []
        """The statements that do more than define a name. They matter once the module is loaded."""
        self.import_statements: list[ast.stmt] = []
        self.imported: defaultdict[str, set[Name]] = defaultdict(set)
        """What each imported name refers to. The key `*` holds the modules of star imports."""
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


def _imports_in(code: ast.AST, package: str) -> Iterator[tuple[str, Name, str]]:
    """Yield each name that an import binds, what it stands for, and the dotted path imported."""
    for node in ast.walk(code):
        if isinstance(node, ast.Import):
            for alias in node.names:
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                yield alias.asname or module, Name(module), alias.name
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, [parent, node.module]))
            for alias in node.names:
                target = Name(module, () if alias.name == "*" else (alias.name,))
                yield alias.asname or alias.name, target, ".".join([module, *target.attributes])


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
    """Parse a module's source file, or return `None` for a library or an unreadable module.

    The file is read, and not the loaded module, because each run imports the file afresh. With
    `even_if_installed`, a module in site-packages is parsed too.
    """
    top_name = name.partition(".")[0]
    if not top_name or top_name in _NEVER_READ:
        return None
    try:
        top = importlib.util.find_spec(top_name)
        if top is None:
            return None
        place = Path(top.origin or next(iter(top.submodule_search_locations or ()), ""))
        if _LIBRARY_FOLDERS.intersection(place.parts) and not even_if_installed:
            return None
        if (spec := importlib.util.find_spec(name)) is None:
            return None
        # A namespace package has no source file.
        source = Path(spec.origin).read_bytes() if spec.origin else b""
        return _Module(name, spec.parent or "", ast.parse(source).body)
    except (ImportError, ValueError, SyntaxError, OSError):
        # The module has no source, or has an error that the runs will report on importing it.
        return None


class UsedSource:
    """Collects the statements of the user's modules that some names depend on."""

    def __init__(self) -> None:
        self._parts: set[str] = set()
        self._modules: dict[str, _Module | None] = {}
        self._waiting: list[Name] = []
        self._done: set[Name] = set()
        self._imported: set[str] = set()

    def add(self, name: Name) -> None:
        self._waiting.append(name)

    def add_from_config(self, name: Name) -> None:
        """Add an object that a config names. Its module is read even if it is a library."""
        self._modules[name.module] = _read_module(name.module, even_if_installed=True)
        if self._modules[name.module]:
            self._parts.add(name.module)
            self.add(name)

    def add_imports_of(self, function: ast.AST) -> None:
        """Add what a script's function gets through the imports in its own body."""
        self._add_effects_of_imports(function, "")
        for alias, target, _ in _imports_in(function, ""):
            for used in references(function):
                if used[0] == alias:
                    self.add(target.followed_by(used[1:]))

    def parts(self) -> list[str]:
        """Follow all the names that were added, and list the statements as canonical text."""
        while self._waiting:
            if (name := self._waiting.pop()) not in self._done:
                self._done.add(name)
                self._add_effects(name.module)
                if module := self._module(name.module):
                    self._follow(module, name.attributes)
        return sorted(self._parts)

    def _module(self, name: str) -> _Module | None:
        if name not in self._modules:
            self._modules[name] = _read_module(name, even_if_installed=False)
        return self._modules[name]

    def _follow(self, module: _Module, dotted: Dotted) -> None:
        """Add what a dotted name means in a module. An empty name means the whole module."""
        if not dotted or not _DYNAMIC_LOOKUPS.isdisjoint({dotted[:1], dotted[:2]}):
            for each in [*module.definitions, *module.imported]:
                self.add(Name(module.name, (each,)))
            self._waiting += module.imported.get("*", ())
            return
        name, attributes = dotted[0], dotted[1:]
        for defined in (name, "__getattr__"):  # A module's `__getattr__` can supply any name.
            self._add_statements(module, defined, module.definitions.get(defined, []))
        # In a package, `from . import name` stands for the submodule, which is followed below.
        targets = module.imported.get(name, set()) - {Name(module.name, (name,))}
        for target in targets:
            self._parts.add(f"{module.name}:{name} is {target.module}:{target.attributes}")
            self.add(target.followed_by(attributes))
        for source in module.imported.get("*", ()):
            self.add(source.followed_by(dotted))
        if module.package == module.name and not (targets or name in module.definitions):
            self.add(Name(f"{module.name}.{name}", attributes))

    def _add_statements(self, module: _Module, name: str, statements: list[ast.stmt]) -> None:
        for position, statement in enumerate(statements):
            part = f"{module.name}:{name}:{position} {canonical(statement)}"
            if part not in self._parts:
                self._parts.add(part)
                self._add_effects_of_imports(statement, module.package)
                self._waiting += (Name(module.name, used) for used in references(statement))

    def _add_effects_of_imports(self, code: ast.AST, package: str) -> None:
        for _, _, path in _imports_in(code, package):
            self._add_effects(path)

    def _add_effects(self, path: str) -> None:
        """Add what happens when each of the modules on a dotted path is imported."""
        for name in itertools.accumulate(path.split("."), "{}.{}".format):
            if (module := self._module(name)) and name not in self._imported:
                self._imported.add(name)
                self._add_statements(module, "", module.effects + self._registrations(module))
                for statement in module.import_statements:
                    self._add_effects_of_imports(statement, module.package)
            if module and module.package != name:  # The rest of the path is an attribute.
                break

    def _registrations(self, module: _Module) -> list[ast.stmt]:
        """List the definitions that have a decorator from the user's own code.

        Such a decorator may put the definition into a registry, so that it is used without being
        named.
        """

        def is_users(name: str) -> bool:
            sources = (target.module for target in module.imported.get(name, ()))
            return name in module.definitions or any(map(self._module, sources))

        return [
            statement
            for _, statements in sorted(module.definitions.items())
            for statement in statements
            if isinstance(statement, _Definition)
            if any(is_users(next(references(each), ("",))[0]) for each in statement.decorator_list)
        ]
