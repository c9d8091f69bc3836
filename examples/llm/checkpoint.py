"""Finds a model's files, and reads its weights."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import ml_dtypes  # noqa: F401 (It teaches NumPy the name "bfloat16", which safetensors asks for.)
import numpy as np
import safetensors

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_FILES = ["config.json", "tokenizer*.json", "chat_template.jinja", "model*.safetensors"]
_STORED_TYPES = ("BF16", "F16", "F32")
_ROWS_AT_ONCE = 256


class ModelError(Exception):
    """The model is missing, or cannot do what was asked."""


def find_folder(model: str | Path) -> Path:
    """`model` is a folder, or else a name on the Hugging Face Hub, which is downloaded once."""
    if Path(model).is_dir():
        return Path(model)
    try:
        return Path(huggingface_hub.snapshot_download(str(model), allow_patterns=_FILES))
    except Exception as error:  # Its errors have no common base.
        cause = str(error).strip().partition("\n")[0]
        message = f"'{model}' is neither a folder nor a model that can be downloaded: {cause}"
        raise ModelError(message) from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, TypeError, ValueError) as error:
        raise ModelError(f"cannot read {path}: {error}") from error


class Checkpoint:
    """The tensors in a folder's safetensors files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: dict[str, Path] = {}
        for path in sorted(folder.glob("model*.safetensors")):
            with self._open(path) as file:
                self._paths |= dict.fromkeys(file.keys(), path)

    @staticmethod
    def _open(path: Path) -> Any:
        try:
            return safetensors.safe_open(path, framework="numpy")
        except (OSError, safetensors.SafetensorError) as error:
            raise ModelError(f"cannot read {path}: {error}") from error

    def read(self, name: str, *shape: int) -> Iterator[np.ndarray]:
        """A tensor, some rows at a time, so that loading needs little more memory than running."""
        if name not in self._paths:
            raise ModelError(f"no model*.safetensors in {self._folder} holds {name}")
        for first in range(0, shape[0], _ROWS_AT_ONCE):
            # An open file keeps in memory every page that was read.
            with self._open(self._paths[name]) as file:
                stored = file.get_slice(name)
                dtype, found = stored.get_dtype(), tuple(stored.get_shape())
                if dtype not in _STORED_TYPES or found != shape:
                    wanted = f"floats of shape {shape}"
                    raise ModelError(f"{name} is {dtype} of shape {found}, and should be {wanted}")
                rows = stored[first : min(first + _ROWS_AT_ONCE, shape[0])]
            yield rows
