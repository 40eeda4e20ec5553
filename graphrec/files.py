"""Writing files so that a crash leaves the old content or the new, never a mixture."""

import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    import numpy as np

PARTIAL_PREFIX = ".graphrec-partial-"
# The parts of a saved model, which only the store may write.
MODEL_POINTER, MODEL_LOCK = "graphrec.json", ".graphrec.lock"
MODEL_VERSION = re.compile(r"version-[0-9a-f]{16}")
_DIGEST = "xxh3:"
_ABANDONED_SECONDS = 3600
_LEAST_MAPPED_BYTES = 1 << 22


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write an output file with `write_atomically`, after `check_target` has allowed it.

    A file that is replaced keeps its permissions, as it would under a shell's redirection.
    """
    path = path.expanduser().resolve()
    check_target(path)
    with write_atomically(path) as partial:
        yield partial
        if path.exists():
            partial.chmod(path.stat().st_mode)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    stem = f"{PARTIAL_PREFIX}{xxhash.xxh32_hexdigest(os.fsencode(path.name))}-"
    for left in path.parent.glob(f"{stem}*"):  # by a writer of this file that was killed
        with suppress(OSError):
            if time.time() - left.stat().st_mtime > _ABANDONED_SECONDS:
                left.unlink()
    partial = path.with_name(f"{stem}{secrets.token_hex(4)}{path.suffix}")
    try:
        yield partial
        flush(partial)
        partial.replace(path)
        flush(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def check_target(path: Path, inputs: Iterable[str | Path] = ()) -> None:
    """Raise if `path` cannot be used as an output file. Call this before any slow work.

    It must be writable, must not be part of a saved model, and must not be one of the `inputs`,
    which are paths or their `path_digest`s.
    """
    check_outside_model(path)
    path = path.expanduser().resolve()
    digest = path_digest(str(path))
    for source in inputs:
        with suppress(OSError):  # either file may be absent
            if str(source) == digest or path.samefile(Path(source).expanduser()):
                raise GraphrecError(f"{path} is the input; write to another file")
    if path.exists() and not path.is_file():
        raise GraphrecError(f"{path} is a folder or a device; name a file to write")
    nearest = next(folder for folder in path.parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise GraphrecError(f"cannot write {path}: {nearest} is not a folder open to writing")


def path_digest(name: str) -> str | None:
    """Hash a file's absolute path, or return None if there is no such file.

    A model records its input files by this hash, because a file's name may contain a user's id.
    """
    if name.startswith(_DIGEST):
        return name
    path = Path(name).expanduser().resolve()
    return _DIGEST + xxhash.xxh3_64_hexdigest(os.fsencode(path)) if path.is_file() else None


def check_outside_model(path: Path) -> None:
    """Refuse a path that is, or would become, part of a saved model."""
    real = path.expanduser().resolve()
    if real.name in (MODEL_POINTER, MODEL_LOCK) or any(map(MODEL_VERSION.fullmatch, real.parts)):
        raise GraphrecError(f"{path} is part of a saved model; write somewhere else")


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def flush(path: Path) -> None:
    """Wait until a file, or a folder's listing, is on the disk."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_arrays(arrays: "dict[str, np.ndarray]", path: Path) -> None:
    """Write named arrays as a safetensors file, with the permissions of an ordinary new file."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    path.touch()  # shows the mode that the umask gives, which safetensors replaces with 0600
    mode = path.stat().st_mode
    contiguous = {
        name: each if each.flags.c_contiguous else each.copy() for name, each in arrays.items()
    }
    try:
        save_file(contiguous, path)
    except SafetensorError as error:
        raise OSError(f"cannot write {path}: {error}") from None
    path.chmod(mode)


def read_arrays(path: Path, mapped: bool = False) -> "dict[str, np.ndarray]":
    """Read a safetensors file. If `mapped`, large arrays are memory-mapped, copy-on-write.

    safetensors maps arrays only for torch, so numpy maps them here. The format stores its arrays
    back to back at the end of the file, so an array's offset follows from the later ones' sizes.
    """
    import numpy as np
    from safetensors import safe_open

    arrays = {}
    with path.open("rb") as file, safe_open(path, "numpy") as tensors:
        offset = file.seek(0, os.SEEK_END)
        for name in reversed(tensors.offset_keys()):
            shape = tuple((lazy := tensors.get_slice(name)).get_shape())
            # An empty slice gives the type and reads nothing. Scalars and empty arrays have none.
            dtype = (lazy[:0] if prod(shape) > 1 else tensors.get_tensor(name)).dtype
            offset -= (size := prod(shape) * dtype.itemsize)
            if mapped and size > _LEAST_MAPPED_BYTES:
                arrays[name] = np.asarray(np.memmap(file, dtype, "c", offset, shape))
            else:  # `get_tensor` would briefly hold the file's pages as well as their copy
                file.seek(offset)
                arrays[name] = np.fromfile(file, dtype, prod(shape)).reshape(shape)
    return dict(reversed(arrays.items()))


def checksum(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
