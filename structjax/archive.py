"""A NumPy `.npz` file with a JSON header, which is written whole or not at all."""

import contextlib
import json
import os
import pathlib
import secrets
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any, TypeAlias

import numpy as np

Path: TypeAlias = str | os.PathLike[str]

unfinished: set[pathlib.Path] = set()  # Temporary files, for a signal handler to remove.


def check_writable(path: Path) -> None:
    """Raises now what writing to `path` would raise later."""
    path = pathlib.Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {path.parent} does not exist")
    if not os.access(path if _is_device(path) else path.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: permission denied")


def _is_device(path: pathlib.Path) -> bool:
    return path.exists() and not path.is_file()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Opens a temporary file that becomes `path` if the block ends without an error."""
    check_writable(path)
    try:
        if _is_device(pathlib.Path(path)):  # Renaming would put a file in a pipe's place.
            with open(path, "wb") as file:
                yield file
            return
        target = pathlib.Path(path).resolve()
        temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
        unfinished.add(temporary)
        try:
            with open(temporary, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
            unfinished.discard(temporary)
    except OSError as error:
        if error.errno is not None and error.filename is None:  # As from a full disk.
            error.filename = os.fspath(path)
        raise


def write(
    path: Path, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Saves arrays under a header that says what `kind` of file this is, and in which format."""
    text = json.dumps({"format": f"structjax {kind}", "format_version": version, **header})
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, header=np.array(text), **arrays)


def read(path: Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the header and the arrays of a file of this `kind`, in a format up to `version`."""
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise ValueError(f"{path} is not a structjax {kind}, or is corrupt")
        with damage_reported(path, kind):
            zipfile.ZipFile(file)
            file.seek(0)
            arrays = dict(np.load(file, allow_pickle=False))
            header = dict(json.loads(str(arrays.pop("header", "{}"))))
            found = int(header.get("format_version", 0))
    if header.get("format") != f"structjax {kind}":
        raise ValueError(f"{path} is not a structjax {kind}")
    if found > version:
        raise ValueError(
            f"{path} has format version {found}, which is newer than this release's {version}: "
            "upgrade structjax"
        )
    return header, arrays


@contextlib.contextmanager
def damage_reported(path: Path, kind: str) -> Iterator[None]:
    """Turns the many ways in which a damaged file can fail into one error that says so."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"{path} is a truncated or corrupt {kind} file ({error})") from None
