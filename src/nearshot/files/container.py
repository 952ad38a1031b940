"""The container: the one file format for saved models, learners and training checkpoints.

It holds JSON and tensors, and never a pickle, so opening a file runs none of its author's code.
Its layout, with little-endian numbers, is:

    preamble:  "NEARSHOT" | format version: u32 | SHA-256 of the body
    body:      length of the header: u64 | header: JSON | tensors: safetensors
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

from nearshot.errors import InputError, NearshotError, translate_memory_errors
from nearshot.files.atomic import open_atomic
from nearshot.files.privacy import record_input

FORMAT_VERSION = 4
"""The version that is written, and the newest that can be read."""

_MAGIC = b"NEARSHOT"
_VERSION_BYTES = 4
_PREAMBLE = struct.Struct("<8sI32s")
_HEADER_LENGTH = struct.Struct("<Q")
_MAX_REASON_LENGTH = 200


@dataclass
class Contents:
    """The JSON header and the tensors of a container file, or of one named part of it."""

    header: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    """The tensors by name. The names of a part's tensors start with the part's name and a slash."""
    version: int = FORMAT_VERSION
    """The format version of the file that these contents were read from."""

    def tensors_under(self, prefix: str) -> dict[str, Tensor]:
        """Return the tensors whose names start with "`prefix`/", with that taken off each name."""
        start = prefix + "/"
        return {
            name.removeprefix(start): tensor
            for name, tensor in self.tensors.items()
            if name.startswith(start)
        }

    def add_part(self, name: str, part: "Contents") -> None:
        """Nest the JSON header and the tensors of `part` in these contents, under `name`.

        Its header becomes `header[name]`, and its tensors' names get "`name`/" before them.
        """
        self.header[name] = part.header
        self.tensors |= add_prefix(name, part.tensors)

    def get_part(self, name: str) -> "Contents":
        """Return the JSON header and the tensors that `add_part` nested under `name`."""
        return Contents(self.header[name], self.tensors_under(name), self.version)


def add_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the same tensors with "`prefix`/" before each name."""
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def write_container(path: Path, contents: Contents) -> None:
    """Save `contents`, a JSON header and tensors, to `path` in nearshot's own file format.

    The write is atomic, and the same contents always give the same bytes.
    """
    header = json.dumps(contents.header, sort_keys=True).encode()
    # safetensors refuses tensors that share memory or are not contiguous.
    tensors = {
        name: tensor.detach().cpu().contiguous().clone()
        for name, tensor in contents.tensors.items()
    }
    body = b"".join([_HEADER_LENGTH.pack(len(header)), header, safetensors.torch.save(tensors)])
    checksum = hashlib.sha256(body).digest()
    with open_atomic(path) as file:
        file.write(_PREAMBLE.pack(_MAGIC, FORMAT_VERSION, checksum))
        file.write(body)


def is_container(path: Path) -> bool:
    """Return whether `path` looks like a file that nearshot saved, by its suffix or first bytes."""
    if path.suffix == ".nearshot":
        return True
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            first_bytes = file.read(len(_MAGIC) + _VERSION_BYTES)
    except OSError:
        return False
    # The version's last byte is zero, which rules out a text that starts with the same word.
    return first_bytes.startswith(_MAGIC) and first_bytes.endswith(b"\0")


@contextmanager
def open_container(path: Path, *kinds: str) -> Iterator[Contents]:
    """Read a file that nearshot saved, check that it is intact, and yield its header and tensors.

    `kinds` are the acceptable values of the header's "kind", such as "model" or "checkpoint".
    Rebuild objects from the contents inside the `with` block: any exception there, other than a
    `NearshotError` or a lack of memory, becomes an `InputError` which says that the file is
    damaged.
    """
    body, version = _read_verified_body(path)
    try:
        (header_length,) = _HEADER_LENGTH.unpack_from(body)
        header_end = _HEADER_LENGTH.size + header_length
        header = json.loads(bytes(body[_HEADER_LENGTH.size : header_end]))
        kind = header["kind"]
        if kind not in kinds:
            raise InputError(f"{path} holds a {kind}, where a {' or '.join(kinds)} is needed.")
        with translate_memory_errors():
            tensors = safetensors.torch.load(bytes(body[header_end:]))
            yield Contents(header, tensors, version)
    except NearshotError:
        raise
    except Exception as error:  # A valid checksum says nothing of who wrote the contents.
        reason = f"{type(error).__name__}: {str(error).strip()[:_MAX_REASON_LENGTH]}"
        raise InputError(f"{path} is damaged: its parts do not fit together ({reason}).") from error


def _read_verified_body(path: Path) -> tuple[memoryview, int]:
    """Return the body (JSON header and tensors) of a file that nearshot saved, and its version.

    The body is all the bytes after the file's signature, format version and checksum. Raise
    `InputError` if the file cannot be read, is not nearshot's, is too new, or fails its checksum.
    """
    try:
        data = path.read_bytes()
        record_input(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if not data.startswith(_MAGIC):
        raise InputError(f"{path} is not a file that nearshot saved.")
    # With the padding, a file that ends within its preamble fails the checks below.
    preamble = data[: _PREAMBLE.size].ljust(_PREAMBLE.size, b"\0")
    _, version, checksum = _PREAMBLE.unpack(preamble)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this nearshot reads up to "
            f"{FORMAT_VERSION}. Upgrade nearshot."
        )
    body = memoryview(data)[_PREAMBLE.size :]
    if version == 0 or hashlib.sha256(body).digest() != checksum:
        raise InputError(
            f"{path} is damaged or cut short: its checksum is wrong. Use another copy."
        )
    return body, version
