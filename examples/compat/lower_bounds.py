"""Print the lowest version of each dependency that pyproject.toml allows, as pins for pip."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
extras = [listed for extra, listed in project["optional-dependencies"].items() if extra != "dev"]
for requirements in (project["dependencies"], *extras):
    for requirement in requirements:
        if ";" in requirement:  # It only raises a lower bound on another system.
            continue
        name, bounds = requirement.split(">=")
        print(f"{name}=={bounds.partition(',')[0]}")
