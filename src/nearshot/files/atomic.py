"""Writing output files so that each appears whole or not at all.

The content is first written to a temporary file that has no name. When it is complete, it is
copied to a hidden *draft* beside the output, and the draft is renamed to the output's name. So a
process that is killed can leave a draft behind only during that last copy.
"""

import errno
import glob
import os
import secrets
import shutil
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from nearshot.errors import InputError, NearshotError
from nearshot.files.privacy import allowed_mode

_SECONDS_UNTIL_ABANDONED = 3600
_NEW_FILE_MODE = 0o666
"""The permissions that `open` asks for, before the umask."""
_PRIVATE_FOLDER_MODE = 0o700
_DRAFT_ID_LENGTH = 8
"""The number of random hexadecimal digits in a draft's name."""
_MAX_NAME_LENGTH_IN_DRAFT = 100
"""How much of the output's name a draft's name repeats, since file systems limit its length."""


def check_output_path(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Raise `NearshotError` if a file cannot be written at `path`, or would replace an input.

    Call this before any work is done for the output. Each None among `inputs` is ignored.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the output a file name.")
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be written: there is no folder {path.parent}.")
    existing_inputs = (source for source in inputs if source and source.exists())
    if path.exists() and any(path.samefile(source) for source in existing_inputs):
        raise InputError(f"{path} is also an input. Choose another name for the output.")
    with translate_write_errors(path):
        draft = _choose_draft_path(path)
        draft.touch()
        draft.unlink()


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Yield a binary file to write, which replaces `path` only once it is complete and on disk.

    If the `with` block raises, `path` is left as it was.
    """
    with (
        translate_write_errors(path),
        tempfile.TemporaryFile(dir=path.resolve().parent) as content,
    ):
        yield content
        _remove_abandoned_drafts(path)
        _publish(content, path)


def write_atomic(path: Path, content: str | bytes) -> None:
    """Write `content` to `path` atomically. Text is encoded as UTF-8."""
    with open_atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def copy_atomic(source: Path, path: Path, max_mode: int) -> None:
    """Copy the file `source` to `path`, which appears only once it is complete and on disk.

    The copy has the times of `source`, and gives other users no permission that `source` or
    `max_mode` lacks. Raise `FileExistsError` if anything has the name `path`, even a link.
    """
    status = source.stat()
    mode = (status.st_mode & max_mode) | stat.S_IRUSR | stat.S_IWUSR
    # The draft is not named after `path`, which may be a link or be as long as a name can be.
    draft = path.with_name(f".{secrets.token_hex(_DRAFT_ID_LENGTH)}.part")
    try:
        with (
            source.open("rb") as content,
            open(draft, "xb", opener=partial(os.open, mode=mode)) as file,
        ):
            shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):  # Some network disks do not let times be set.
            os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
        _publish_if_new(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def find_allowed_mode(folder: Path) -> int:
    """Return the most that a new file in `folder` may permit, to be as private as the inputs."""
    with tempfile.TemporaryFile(dir=folder) as probe:  # This shows which group a new file gets.
        group_id = os.fstat(probe.fileno()).st_gid
    return allowed_mode(folder / secrets.token_hex(_DRAFT_ID_LENGTH), _NEW_FILE_MODE, group_id)


@contextmanager
def open_scratch_folder(path: Path) -> Iterator[Path]:
    """Yield a private folder for the pieces of the output `path`, and delete it afterwards.

    The folder lies beside `path`, so that it is on the same disk.
    """
    folder = _choose_draft_path(path)
    folder.mkdir(mode=_PRIVATE_FOLDER_MODE)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def make_folder(path: Path) -> Path:
    """Create the folder `path` if it is missing, check that it is writable, and return `path`.

    Missing parents are created too. Raise `NearshotError` on failure.
    """
    with translate_write_errors(path):
        path.mkdir(parents=True, exist_ok=True)
    check_output_path(path / "probe")
    return path


def _publish(content: BinaryIO, path: Path) -> None:
    """Copy `content` to a hidden file beside `path`, and rename that file to `path`.

    The new file's group and other users get no access to it unless they may read all the running
    command's inputs. If `path` exists, the new file has no permission that the old one lacked.
    """
    draft = _choose_draft_path(path)
    is_new = not path.exists()
    wanted_mode = _NEW_FILE_MODE if is_new else path.stat().st_mode
    group_id = os.fstat(content.fileno()).st_gid
    mode = allowed_mode(path, wanted_mode, group_id)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            content.seek(0)
            shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(file.fileno())
        if not is_new:
            draft.chmod(mode)  # Undo the umask, which is meant for new files only.
        draft.replace(path.resolve())
    finally:
        draft.unlink(missing_ok=True)


def _publish_if_new(draft: Path, path: Path) -> None:
    """Give the file `draft` the name `path`, or raise `FileExistsError` if that name is taken."""
    try:
        path.hardlink_to(draft)  # Unlike a rename, this never replaces anything.
    except OSError:
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path)) from None
        draft.rename(path)  # Memory cards and some network disks have no hard links.


def _choose_draft_path(path: Path) -> Path:
    """Return a random, hidden path beside the output `path`, such as `.out.csv.1a2b3c4d.part`."""
    draft_id = secrets.token_hex(_DRAFT_ID_LENGTH // 2)
    return path.resolve().with_name(f"{_draft_prefix(path)}{draft_id}.part")


def _draft_prefix(path: Path) -> str:
    """Return how the names of the temporary files for the output `path` start: ".out.csv."."""
    return f".{path.name[:_MAX_NAME_LENGTH_IN_DRAFT]}."


def _remove_abandoned_drafts(path: Path) -> None:
    """Delete the temporary files and folders that killed processes left while writing `path`.

    Those under an hour old are kept, since they may belong to a process that is still running.
    """
    pattern = glob.escape(_draft_prefix(path)) + "?" * _DRAFT_ID_LENGTH + ".part"
    with suppress(OSError):
        for draft in path.resolve().parent.glob(pattern):
            age = time.time() - draft.stat().st_mtime
            if age < _SECONDS_UNTIL_ABANDONED:
                continue
            if draft.is_dir():
                shutil.rmtree(draft)
            else:
                draft.unlink()


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the `with` block into a `NearshotError`: `path` cannot be written."""
    try:
        yield
    except OSError as error:
        raise NearshotError(f"{path} cannot be written: {error.strerror or error}.") from error
