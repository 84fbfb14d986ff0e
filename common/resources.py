"""Files that ship inside the package."""

from importlib import resources
from pathlib import Path


def packaged(pattern: str) -> dict[str, Path]:
    """The files that a glob finds below the package's root, by their stems."""
    root = Path(str(resources.files("dicegym")))
    return {path.stem: path for path in sorted(root.glob(pattern))}
