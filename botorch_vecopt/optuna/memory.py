"""What a sampler keeps in a study's storage, beside the trials.

A document is cut into pages, and each page is a transaction of its own. So a document has two slots, and a
write goes to the one without its newest whole text. Wherever the write is cut off, that text stays.
"""

import secrets
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from optuna.study import Study

from botorch_vecopt.engine import storage
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.question.migration import old_arguments
from botorch_vecopt.trials.replay import Stored
from botorch_vecopt.trials.settings import Settings

_KEY = "botorch_vecopt"
_IDENTITY = f"{_KEY}:identity"
_WHAT = "The stored ParetoSetSampler"


class _Slot(NamedTuple):
    serial: int
    letter: str
    text: str


class Documents:
    """A study's system attributes, as they were when this was made."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._attributes = dict(study._storage.get_study_system_attrs(study._study_id))

    @property
    def identity(self) -> str | None:
        """What tells this study from all others, once a sampler has written to it. Names and ids repeat."""
        return self._attributes.get(_IDENTITY)

    def identify(self) -> str:
        if self.identity is None:
            self._set(_IDENTITY, secrets.token_hex(16))
        return self._attributes[_IDENTITY]

    def settings(self) -> Settings | None:
        if slot := self._newest("settings"):
            return _unpacked("settings", slot.text)
        old = self._version_4()
        return old and old[0]

    def stored(self) -> Stored | None:
        if slot := self._newest("state"):
            return _unpacked("state", slot.text)
        old = self._version_4()
        return old and old[1]

    def write(self, name: str, content: Settings | Stored) -> None:
        newest = self._newest(name) or _Slot(0, "b", "")
        letter = "a" if newest.letter == "b" else "b"
        text = storage.to_text(f"{_KEY}.optuna.{name}", content)
        digest = storage.digest(text.encode())
        pages = [text[start : start + storage.PAGE] for start in range(0, len(text), storage.PAGE)]
        for number, page in reversed(list(enumerate(pages))):
            self._set(f"{_KEY}:{name}:{letter}:{number}", [digest, len(pages), page, newest.serial + 1])

    def _set(self, key: str, value: Any) -> None:
        self._study._storage.set_study_system_attr(self._study._study_id, key, value)
        self._attributes[key] = value

    def _newest(self, name: str) -> _Slot | None:
        slots = []
        for letter in "ab":
            prefix = f"{_KEY}:{name}:{letter}"
            if text := _whole_text(self._attributes, prefix):
                slots.append(_Slot(self._attributes[f"{prefix}:0"][3], letter, text))
        return max(slots, default=None)

    def _version_4(self) -> tuple[Settings, Stored] | None:
        """That version kept one document, in one slot."""
        if not (text := _whole_text(self._attributes, _KEY)):
            return None
        content = storage.from_text(f"{_KEY}.optuna", text, _WHAT)[0]
        arguments = old_arguments(content["settings"]) | {"seed": content["stored"]["seed"]}
        # It took the "-" off the name of an objective that is maximised.
        given = self._attributes.get("study:metric_names") or ()
        metrics = content["stored"]["metrics"]
        renamed: dict[Name, Name] = {
            name[1:]: name for name in given if name[1:] in metrics and name not in metrics
        }
        for setting in ("epsilon", "noise_std", "bounds"):
            if isinstance(arguments.get(setting), dict):
                arguments[setting] = {
                    renamed.get(name, name): each for name, each in arguments[setting].items()
                }
        if "cone" in arguments:
            arguments["cone"] = arguments["cone"]._renamed(renamed)
        stored = Stored.of_old(content["stored"], [renamed.get(name, name) for name in metrics])
        return Settings().then(arguments), stored


def _whole_text(attributes: Mapping[str, Any], prefix: str) -> str:
    """The pages under this prefix, or nothing if they are not all of one text."""
    digest, count, *_ = attributes.get(f"{prefix}:0", ("", 0))
    pages = [attributes.get(f"{prefix}:{number}", ("", 0, "")) for number in range(count)]
    if any(page[0] != digest for page in pages):
        return ""
    return "".join(page[2] for page in pages)


@lru_cache(maxsize=4)
def _unpacked(name: str, text: str) -> Any:
    return storage.from_text(f"{_KEY}.optuna.{name}", text, _WHAT)[0]
