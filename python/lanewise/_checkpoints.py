"""Saves and loads named arrays, as safetensors files."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from lanewise import _core
from lanewise._arrays import tape
from lanewise._arrays.creation import DeviceLike, tensor
from lanewise._arrays.tensor import Tensor
from lanewise._gradients.optimizers import Optimizer
from lanewise._values.containers import is_array
from lanewise._values.dtypes import BY_CODE, find_dtype

_VERSION_KEY, _VERSION = "lanewise_checkpoint", 1
_MAX_DEPTH = 32
# In the order of our codes.
_DTYPES = dict(
    zip(
        "BOOL I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64 F8_E4M3 F8_E5M2".split(),
        BY_CODE,
        strict=True,
    )
)


def _named_parts(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The arrays, numbers and optimizers. A name is the keys on the way there, joined by dots."""
    if path and (is_array(value) or isinstance(value, Optimizer | int | float | np.generic)):
        yield ".".join(path), value
        return
    members = None if is_array(value) or len(path) > _MAX_DEPTH else _core.list_members(value)
    if members is None and not (path and value is None):
        place = f"'{'.'.join(path)}' is" if path else "it was given"
        raise TypeError(
            "a checkpoint holds arrays, numbers and optimizers, in dicts, lists, tuples and "
            f"dataclasses, but {place} a {type(value).__name__}"
        )
    for at, (key, member) in enumerate(members or ()):
        yield from _named_parts(
            member, (*path, str(at if isinstance(value, tuple | list) else key))
        )


def _entries(contents: object) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for name, part in _named_parts(contents):
        is_optimizer = isinstance(part, Optimizer)
        for full, each in (
            _named_parts({name: part.state_dict()}) if is_optimizer else [(name, part)]
        ):
            if full in entries:
                raise ValueError(f"two parts of the checkpoint are both named '{full}'")
            entries[full] = each
    return entries


def _as_numpy(name: str, value: Any) -> np.ndarray[Any, Any]:
    if is_array(value):
        value = (value if isinstance(value, Tensor) else tensor(value, device="cpu"))._elements()
    array = np.asarray(value, order="C")
    if name == "__metadata__" or find_dtype(array.dtype) is None:
        raise ValueError(f"a checkpoint cannot hold an entry '{name}' of {array.dtype}")
    return array


def save_checkpoint(path: str | os.PathLike[str], contents: object) -> None:
    """Writes the arrays, numbers and optimizers in nested containers to a safetensors file.

    `{"blocks": [{"w": w}]}` names its array "blocks.0.w". An older file stays whole until the new
    one is complete.
    """
    tape.refuse_in_trace("lw.save_checkpoint")
    arrays = {name: _as_numpy(name, each) for name, each in _entries(contents).items()}
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(safetensors.numpy.save(arrays, {_VERSION_KEY: str(_VERSION)}))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def _read(path: str | os.PathLike[str]) -> dict[str, np.ndarray[Any, Any]]:
    data = Path(path).read_bytes()
    try:
        with safetensors.safe_open(path, "np") as file:
            version = (file.metadata() or {}).get(_VERSION_KEY, str(_VERSION))
        entries = dict(safetensors.deserialize(data))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise ValueError(f"{os.fspath(path)} is not a whole safetensors file: {error}") from None
    if version != str(_VERSION):
        raise ValueError(f"{os.fspath(path)} is of version {version}, from a later Lanewise")
    arrays = {}
    for name, entry in sorted(entries.items()):
        if entry["dtype"] not in _DTYPES:
            raise ValueError(f"'{name}' holds {entry['dtype']}, which Lanewise lacks")
        dtype = _DTYPES[entry["dtype"]].numpy
        arrays[name] = np.frombuffer(entry["data"], dtype).reshape(entry["shape"])
    return arrays


def _restore(contents: object, arrays: dict[str, np.ndarray[Any, Any]]) -> None:
    targets = _entries(contents)
    for name, target in targets.items():
        if not isinstance(target, Tensor):
            kind = type(target).__name__
            raise TypeError(
                f"only Tensors and optimizers are loaded in place: '{name}' is a {kind}"
            )
        if name not in arrays:
            raise ValueError(f"the checkpoint has no '{name}'")
        if target._read_only:
            raise ValueError(f"'{name}' cannot be loaded into a read-only Tensor")
        found = arrays[name]
        if (found.shape, found.dtype) != (target.shape, target.dtype.numpy):
            wanted = f"{target.dtype.numpy} of shape {target.shape}"
            raise ValueError(f"'{name}' is {found.dtype} of shape {found.shape}, not {wanted}")
    prefixes = [f"{name}." for name, part in _named_parts(contents) if isinstance(part, Optimizer)]
    for name in arrays.keys() - targets.keys():
        if name.startswith(tuple(prefixes)):
            raise ValueError(f"the checkpoint's '{name}' is of another kind of optimizer")
    with tape.recording(False):
        for name, part in _named_parts(contents):
            if isinstance(part, Optimizer):
                part.load_state_dict(
                    {key: arrays.pop(f"{name}.{key}") for key in part.state_dict()}
                )
            else:
                part[...] = arrays.pop(name)


def load_checkpoint(
    path: str | os.PathLike[str], into: object = None, *, device: DeviceLike = None
) -> dict[str, Tensor]:
    """Reads a safetensors file, and gives its arrays by name.

    The Tensors and optimizers of `into`, laid out as when saved, are filled in place, and
    only the rest is given. If one is missing, or differs in shape or dtype, none is changed.
    """
    tape.refuse_in_trace("lw.load_checkpoint")
    arrays = _read(path)
    if into is not None:
        _restore(into, arrays)
    return {name: tensor(arrays.pop(name), device=device) for name in list(arrays)}
