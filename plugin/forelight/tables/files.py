"""Opens a recorded file, which its name may say is compressed."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from forelight.errors import InputError


def open_bytes(path: Path) -> IO[bytes]:
    if path.exists() and not path.is_file():
        raise InputError("this is a folder or a pipe, not a file")
    opener = _OPENERS.get(path.suffix.lower())
    return opener(path) if opener else path.open("rb")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Whatever goes wrong while the file is read becomes an InputError that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text: save it as CSV in UTF-8") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"the archive holds {len(names)} files, and must hold one")
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # Encrypted, or packed by a method that Python lacks.
            raise zipfile.BadZipFile(error) from None


_OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zip}
