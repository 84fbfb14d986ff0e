"""Games that live in the tests alone. Each folder here registers its own, and nothing else
names them: the contract tests find them in the registry."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    if _module.ispkg:
        importlib.import_module(f"{__name__}.{_module.name}")
