"""Writing a file so that a kill or a full disk leaves the old one whole."""

import os
import reprlib
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from bayes_pp.errors import DataError, SettingError


def path_of(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not (text := os.fsdecode(path)) or "\0" in text:
        raise SettingError(f"a file's path was expected, but this is {reprlib.repr(path)}")
    return Path(os.path.expanduser(text))


def write_whole(path: str | os.PathLike[str], content: bytes | memoryview) -> None:
    target = Path(os.path.realpath(path_of(path)))
    if os.path.exists(target) and not target.is_file():
        raise DataError(f"cannot write {os.fspath(path)}: it is a folder or a device")
    partial = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        with partial.open("xb") as file:
            with suppress(FileNotFoundError):
                partial.chmod(target.stat().st_mode & 0o666)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise DataError(f"cannot write {os.fspath(path)}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()
