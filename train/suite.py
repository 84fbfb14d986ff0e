"""A benchmark suite: algorithms, tasks and seeds, spelt out as one config for each run."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..agents.files import read_text
from ..agents.yaml_text import MAX_BYTES, Document
from ..envs import checks
from .config import PRESETS, Config, find, load, merged

FORMAT = 1
MAX_RUNS = 100_000


def suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted((PRESETS / "suites").glob("*.yaml"))}


def load_suite(source: str | os.PathLike[str]) -> dict[Path, Config]:
    """Each run's folder, relative to the benchmark's, and its config. First seeds come first."""
    document = Document(read_text(find(source, suites()), MAX_BYTES), os.fspath(source))
    try:
        defaults = {"format": FORMAT, "seeds": 5, "common": {}, "tasks": None, "algorithms": None}
        suite = checks.fields("the suite", merged({}, document.data), defaults)
        checks.integer("format", suite["format"], FORMAT, FORMAT)
        tasks, algorithms = (_named(key, suite[key]) for key in ("tasks", "algorithms"))
        seeds = checks.integer(
            "seeds", suite["seeds"], 1, MAX_RUNS // len(tasks) // len(algorithms)
        )
        return {
            Path(task, algorithm, f"seed-{seed}"): _config(
                [suite["common"], algorithms[algorithm], tasks[task]], task, algorithm, seed
            )
            for seed in range(seeds)
            for task in tasks
            for algorithm in algorithms
        }
    except ValueError as error:
        raise document.error(None, str(error)) from None


def _named(key: str, parts: Any) -> Mapping[str, Any]:
    if not isinstance(parts, Mapping) or not parts:
        raise checks.refusal(key, parts, "a mapping from names to parts of a config")
    for name in parts:
        if not re.fullmatch(r"\w([\w .+=()-]{0,80}[\w)+])?", name):
            raise checks.refusal(f"a name in {key}", name, "one that a folder can have")
    return parts


def _config(parts: list[Any], task: str, algorithm: str, seed: int) -> Config:
    whole: Any = {}
    try:
        for part in parts:
            if not isinstance(part, Mapping):
                raise checks.refusal("a part of a config", part, "a mapping")
            whole = merged(whole, part)
        return load(merged(whole, {"seed": seed, "labels": {"task": task, "algorithm": algorithm}}))
    except ValueError as error:
        raise ValueError(f"{algorithm} on {task}: {error}") from None
