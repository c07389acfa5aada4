"""Writing a file so that a kill or a full disk leaves the old one whole."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from bayes_pp.errors import DataError


def write_whole(path: str | os.PathLike[str], content: bytes | memoryview) -> None:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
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
