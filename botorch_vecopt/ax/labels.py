"""Saving a trial's ``run_metadata`` as soon as it changes, since it may hold the label of a block.

Ax changes only the trial in memory, and under SQL it never saves a completed trial again.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from ax.core.base_trial import BaseTrial
from ax.core.experiment import Experiment


def save_metadata_of(is_ours: Callable[[Experiment], bool]) -> None:
    """Make ``update_run_metadata`` write through to the database, for the experiments that are ours."""
    update = BaseTrial.update_run_metadata

    @wraps(update)
    def update_and_save(trial: BaseTrial, metadata: dict[str, Any]) -> dict[str, Any]:
        updated = update(trial, metadata)
        if metadata and trial.db_id is not None and is_ours(trial.experiment):
            _save(trial)
        return updated

    BaseTrial.update_run_metadata = update_and_save


def _save(trial: BaseTrial) -> None:
    from ax.storage.json_store.encoder import object_to_json  # SQLAlchemy is optional.
    from ax.storage.sqa_store.db import session_scope
    from ax.storage.sqa_store.sqa_classes import SQATrial

    with session_scope() as session:
        session.query(SQATrial).filter_by(id=trial.db_id).update(
            {"run_metadata": object_to_json(trial.run_metadata)}
        )
