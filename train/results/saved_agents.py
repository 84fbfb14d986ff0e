"""The agent files of a run: the latest agent, and a history with the agent of each evaluation.

A user's training function may write files of its own into the run's folder. So a file is replaced
or deleted only if the run is known to have written it. Any other file with the same name is moved
to a backup folder.
"""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from dicegym.agents.neural.network import Network
from dicegym.agents.neural.onnx_agent import OnnxAgent
from dicegym.common.files import write_bytes
from dicegym.common.outputs import back_up

AgentFile = Network | OnnxAgent
MAIN = ""
"""The name of the run's main agent, in mappings that also hold its extra agents."""
_EXTRA_HISTORY = "agents/history"
_ENDINGS = (".npz", ".onnx")
_HISTORY_FILE = re.compile(r"step-(\d{12})\.(npz|onnx)")


class SavedAgents:
    """Writes the files of a run's main agent and of its extra agents."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._evaluated: set[int] = set()
        """The steps of the evaluations so far. History files of these steps are the run's own."""
        self._to_replace: list[Path] = []

    def resume(self, evaluated: set[int], kept: set[int]) -> None:
        """Prepare to resume a run that was evaluated at the steps `evaluated`.

        Only the evaluations at the steps `kept` stay part of the run. The agent files of the other
        evaluations are moved to a backup, but not until there is a new agent to write.
        """
        self._evaluated = kept
        for name in self._names_so_far():
            self._to_replace += _Files(self._run, name).outdated(evaluated, kept)

    def write(self, agents: Mapping[str, AgentFile | None], steps: int) -> None:
        """Write the agents of the evaluation at `steps`, by their names."""
        _back_up(self._run, self._to_replace)
        self._to_replace = []
        for name, agent in {**dict.fromkeys(self._names_so_far()), **agents}.items():
            _Files(self._run, name).write(agent, steps, self._evaluated)
        self._evaluated.add(steps)

    def _names_so_far(self) -> list[str]:
        return [MAIN, *(path.name for path in (self._run / _EXTRA_HISTORY).glob("*"))]


class _Files:
    """The files of one agent."""

    def __init__(self, run: Path, name: str) -> None:
        self._run = run
        stem = "agent" if name == MAIN else f"agents/{name}"
        self._latest = {ending: run / f"{stem}{ending}" for ending in _ENDINGS}
        self._history = run / "history" if name == MAIN else run / _EXTRA_HISTORY / name

    def write(self, agent: AgentFile | None, steps: int, evaluated: Collection[int]) -> None:
        """Make `agent` the latest agent, and add it to the history.

        Args:
            agent: The agent, or `None` if it cannot be saved. The previous latest-agent file is
                then removed, so that nobody mistakes it for this agent. The history keeps its copy.
            steps: The step of this evaluation.
            evaluated: The steps of the earlier evaluations, whose history files are the run's.
        """
        own = self._own_latest(evaluated)
        if agent is not None:
            ending = ".npz" if isinstance(agent, Network) else ".onnx"
            entry, latest = self._history / f"step-{steps:012}{ending}", self._latest[ending]
            in_the_way = [*self._latest.values(), *([] if steps in evaluated else [entry])]
            _back_up(self._run, [path for path in in_the_way if path not in own])
            self._history.mkdir(parents=True, exist_ok=True)
            agent.save(entry)
            write_bytes(latest, entry.read_bytes())
            own = [path for path in own if path != latest]
        for path in own:
            path.unlink()

    def outdated(self, evaluated: Collection[int], kept: Collection[int]) -> list[Path]:
        """List the files that are outdated if only the evaluations at the steps `kept` stay."""
        history = self._history_files()
        dropped = [path for path, steps in history.items() if steps not in kept]
        return [*dropped, *self._own_latest(evaluated)] if dropped else []

    def _history_files(self) -> dict[Path, int]:
        found = {path: _HISTORY_FILE.fullmatch(path.name) for path in self._history.glob("step-*")}
        return {path: int(match[1]) for path, match in sorted(found.items()) if match}

    def _own_latest(self, evaluated: Collection[int]) -> list[Path]:
        """List the latest-agent files that the run wrote. Each is a copy of one in the history."""
        history = [path for path, steps in self._history_files().items() if steps in evaluated]
        contents = {path: path.read_bytes() for path in self._latest.values() if path.is_file()}
        return [
            path
            for path, data in contents.items()
            if any(entry.read_bytes() == data for entry in reversed(history))
        ]


def _back_up(run: Path, paths: list[Path]) -> None:
    if names := [path.relative_to(run).as_posix() for path in paths if path.exists()]:
        back_up(run, names)
