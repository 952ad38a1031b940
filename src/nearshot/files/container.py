"""The one file format for models, learners and checkpoints: JSON and tensors, never a pickle.

"NEARSHOT" | version: u32 | SHA-256 of the rest | JSON length: u64 | JSON | safetensors
"""

import hashlib
import json
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from nearshot.errors import InputError, NearshotError, enough_memory
from nearshot.files.atomic import replacing
from nearshot.files.privacy import note_input

FORMAT_VERSION = 3
_MAGIC = b"NEARSHOT"
_PREAMBLE = struct.Struct("<8sI32s")
_LENGTH = struct.Struct("<Q")


@dataclass
class Contents:
    """A whole file's, or one named part's."""

    header: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    version: int = FORMAT_VERSION

    def under(self, prefix: str) -> dict[str, Tensor]:
        start = prefix + "/"
        return {k.removeprefix(start): v for k, v in self.tensors.items() if k.startswith(start)}

    def put(self, name: str, part: "Contents") -> None:
        self.header[name] = part.header
        self.tensors |= prefixed(name, part.tensors)

    def get(self, name: str) -> "Contents":
        return Contents(self.header[name], self.under(name), self.version)


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def write_container(path: Path, contents: Contents) -> None:
    """The same contents always give the same bytes."""
    header = json.dumps(contents.header, sort_keys=True).encode()
    own = {k: v.detach().cpu().contiguous().clone() for k, v in contents.tensors.items()}
    body = b"".join([_LENGTH.pack(len(header)), header, safetensors.torch.save(own)])
    with replacing(path) as file:
        file.write(_PREAMBLE.pack(_MAGIC, FORMAT_VERSION, hashlib.sha256(body).digest()))
        file.write(body)


def is_container(path: Path) -> bool:
    if path.suffix == ".nearshot":
        return True
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            start = file.read(len(_MAGIC) + 4)
    except OSError:
        return False
    return start.startswith(_MAGIC) and start.endswith(b"\0")


@contextmanager
def open_container(path: Path, *kinds: str) -> Iterator[Contents]:
    """Yield checked contents. Whatever then fails to rebuild from them is reported as damage."""
    try:
        data = path.read_bytes()
        note_input(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if not data.startswith(_MAGIC):
        raise InputError(f"{path} is not a file that nearshot saved.")
    _, version, checksum = _PREAMBLE.unpack(data[: _PREAMBLE.size].ljust(_PREAMBLE.size, b"\0"))
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this nearshot reads up to "
            f"{FORMAT_VERSION}. Upgrade nearshot."
        )
    body = memoryview(data)[_PREAMBLE.size :]
    if not version or hashlib.sha256(body).digest() != checksum:
        raise InputError(
            f"{path} is damaged or cut short: its checksum is wrong. Use another copy."
        )
    try:
        end = _LENGTH.size + _LENGTH.unpack_from(body)[0]
        header = json.loads(bytes(body[_LENGTH.size : end]))
        if (kind := header["kind"]) not in kinds:
            raise InputError(f"{path} holds a {kind}, where a {' or '.join(kinds)} is needed.")
        with enough_memory():
            yield Contents(header, safetensors.torch.load(bytes(body[end:])), version)
    except NearshotError:
        raise
    except Exception as error:  # A valid checksum says nothing of who wrote the contents.
        reason = f"{type(error).__name__}: {str(error).strip()[:200]}"
        raise InputError(f"{path} is damaged: its parts do not fit together ({reason}).") from error
