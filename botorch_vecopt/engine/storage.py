"""The saved format: a ZIP of NumPy arrays and one JSON header, with no pickle."""

import base64
import hashlib
import io
import json
from typing import Any

import numpy as np

VERSION = 4


def to_bytes(kind: str, content: dict[str, Any]) -> bytes:
    """Pack nested dicts, lists, numbers, strings and arrays."""
    arrays: dict[str, Any] = {}

    def place(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"Cannot save {value!r}.")
        arrays[name := f"array{len(arrays)}"] = value
        return {"$array": name}

    header = json.dumps({"format": kind, "version": VERSION, "content": content}, default=place)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, header=np.frombuffer(header.encode(), np.uint8), allow_pickle=False, **arrays)
    return buffer.getvalue()


def from_bytes(kind: str, data: bytes, what: str) -> tuple[dict[str, Any], int]:
    """Unpack what `to_bytes` wrote, and give its format version. ``what`` names it in an error."""
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as archive:
            text = archive["header"].tobytes()
            header = json.loads(text)
            found, newer = header["format"], header["version"] > VERSION
            if found == kind and not newer:
                return json.loads(
                    text, object_hook=lambda item: archive[item["$array"]] if "$array" in item else item
                )["content"], header["version"]
    except Exception as error:  # zipfile, zlib, json and NumPy each have errors of their own.
        raise ValueError(f"{what} is damaged, or was not saved by botorch_vecopt: {error}") from error
    if found != kind:
        raise ValueError(f"{what} holds {found!r}, not {kind!r}.")
    raise ValueError(
        f"{what} has format version {header['version']}, newer than this release reads ({VERSION}). "
        "Upgrade botorch_vecopt."
    )


def to_text(kind: str, content: dict[str, Any]) -> str:
    return base64.b64encode(to_bytes(kind, content)).decode()


def from_text(kind: str, text: str, what: str) -> tuple[dict[str, Any], int]:
    return from_bytes(kind, base64.b64decode(text), what)


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()
