"""Any network as an agent: an ONNX file with our metadata, played without torch or pickle."""

import json
import os
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, MissingExtraError
from dicegym.common.files import MAX_AGENT_BYTES, write_bytes
from dicegym.common.imports import require
from dicegym.common.schema import validate
from .metadata import AgentMetadata, check_format
from .trained import LogitAgent

METADATA_KEY = "dicegym"


def import_onnxruntime() -> ModuleType:
    """Import onnxruntime with its telemetry off, which must be asked for before the import."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime: ModuleType = require("onnx", "onnxruntime")
    runtime.disable_telemetry_events()  # For Windows, whose own tracing ignores the variable.
    return runtime


class OnnxAgent(LogitAgent):
    """An ONNX graph that takes `observations` and perhaps `masks`, and gives `logits`."""

    def __init__(self, contents: bytes, name: object) -> None:
        self.contents = contents
        try:
            text = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
            if text is None:
                raise InputError("it has no metadata of ours: write it with dicegym.save_agent")
            check_format("it", stored := json.loads(text))
            self.metadata = validate(AgentMetadata, stored)
            self._describe(self.metadata)
            shape = self.metadata.observation_size, self.metadata.num_actions
            self.probabilities(np.zeros(shape[0]), np.ones(shape[1]))
        except MissingExtraError:
            raise
        except Exception as error:  # onnxruntime's errors share no narrower class.
            raise InputError(f"{name} is not a usable agent: {error}") from None

    @classmethod
    def read(cls, path: Path) -> "OnnxAgent":
        if path.stat().st_size > MAX_AGENT_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_AGENT_BYTES:,} bytes")
        return cls(path.read_bytes(), path)

    def save(self, path: Path) -> None:
        write_bytes(path, self.contents)

    @cached_property
    def _session(self) -> Any:
        runtime = import_onnxruntime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # Do not log errors, since they are raised as well.
        return runtime.InferenceSession(self.contents, options, ["CPUExecutionProvider"])

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_session"}

    def _logits(self, observations: Array, masks: Array) -> Array:
        given = {"observations": np.ascontiguousarray(observations, np.float32), "masks": masks}
        inputs = {each.name: given[each.name] for each in self._session.get_inputs()}
        logits: Array = self._session.run(["logits"], inputs)[0]
        return logits
