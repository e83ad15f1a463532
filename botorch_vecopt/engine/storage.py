"""The saved format: a ZIP of NumPy arrays and one JSON header, with no pickle."""

import base64
import hashlib
import io
import json
from functools import partial
from typing import Any

import numpy as np

from botorch_vecopt import codec

VERSION = 5
PAGE = 60_000  # characters of text to keep in one place, where SQL's TEXT holds 65,535


def to_bytes(kind: str, content: Any) -> bytes:
    """Pack whatever `codec.encoded` takes."""
    arrays: dict[str, Any] = {}

    def place(array: np.ndarray) -> str:
        name = f"array{len(arrays)}"
        arrays[name] = array
        return name

    header = json.dumps({"format": kind, "version": VERSION, "content": codec.encoded(content, place)})
    buffer = io.BytesIO()
    np.savez_compressed(buffer, header=np.frombuffer(header.encode(), np.uint8), allow_pickle=False, **arrays)
    return buffer.getvalue()


def from_bytes(kind: str, data: bytes, what: str) -> tuple[Any, int]:
    """Unpack what `to_bytes` wrote, and give its format version. ``what`` names it in an error.

    Before version 5 the content was plain dicts, which the doors' migrations read.
    """
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as archive:
            text = archive["header"].tobytes()
            header = json.loads(text)
            found = header["format"]
            version = header["version"]
            if found == kind and version <= VERSION:
                hook = partial(codec.decoded, array=archive.__getitem__)
                return json.loads(text, object_hook=hook)["content"], version
    except codec.UnknownClassError:
        raise
    except Exception as error:  # zipfile, zlib, json and NumPy each have errors of their own.
        raise ValueError(f"{what} is damaged, or was not saved by botorch_vecopt: {error}") from error
    if found != kind:
        raise ValueError(f"{what} holds {found!r}, not {kind!r}.")
    raise ValueError(
        f"{what} has format version {version}, newer than this release reads ({VERSION}). "
        "Upgrade botorch_vecopt."
    )


def to_text(kind: str, content: Any) -> str:
    return base64.b64encode(to_bytes(kind, content)).decode()


def from_text(kind: str, text: str, what: str) -> tuple[Any, int]:
    return from_bytes(kind, base64.b64decode(text), what)


def digest(*parts: bytes | np.ndarray) -> str:
    found = hashlib.sha256()
    for part in parts:
        found.update(part.tobytes() if isinstance(part, np.ndarray) else part)
    return found.hexdigest()
