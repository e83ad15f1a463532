"""What a sampler keeps in a study's storage, beside the trials."""

from dataclasses import replace
from typing import Any

from optuna.study import Study

from botorch_vecopt.engine import storage
from botorch_vecopt.trials.replay import Stored
from botorch_vecopt.trials.settings import Settings

_KEY = "botorch_vecopt"
_PAGE = 60_000  # characters, where a TEXT column holds 65,535


def write(study: Study, settings: Settings, stored: Stored) -> None:
    """Each process may write. The pages of a long text carry its digest, so a torn one is never read."""
    text = storage.to_text(f"{_KEY}.optuna", {"settings": settings.to_dict(), "stored": vars(stored)})
    pages = [text[start : start + _PAGE] for start in range(0, len(text), _PAGE)]
    digest = storage.digest(text.encode())
    for number, page in reversed(list(enumerate(pages))):
        study._storage.set_study_system_attr(study._study_id, f"{_KEY}:{number}", [digest, len(pages), page])


def read(study: Study) -> tuple[Settings, Stored] | None:
    attributes: dict[str, Any] = study._storage.get_study_system_attrs(study._study_id)
    digest, count, _ = attributes.get(f"{_KEY}:0", ("", 0, ""))
    text = "".join(attributes[f"{_KEY}:{number}"][2] for number in range(count))
    if storage.digest(text.encode()) != digest:
        return None
    content = storage.from_text(f"{_KEY}.optuna", text, "The stored ParetoSetSampler")[0]
    stored = Stored(**content["stored"])
    return replace(Settings.from_dict(content["settings"]), seed=stored.seed), stored
