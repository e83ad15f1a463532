"""Studies that were saved in format versions 1 to 4. The fit, the plan and any stop are worked out anew."""

from typing import Any

import numpy as np

from botorch_vecopt.codec import table_from
from botorch_vecopt.domains.axis import Axis
from botorch_vecopt.domains.search_space import SearchSpace
from botorch_vecopt.engine.memory import Memory
from botorch_vecopt.engine.records import Records
from botorch_vecopt.engine.rows import Status, new_rows
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.inputs.numbers import is_number
from botorch_vecopt.problem.constraints import Constraint
from botorch_vecopt.question.migration import old_algorithm, old_cone
from botorch_vecopt.question.question import Question, Unsaved
from botorch_vecopt.study.archive import Archive
from botorch_vecopt.study.pools import Pool, SpacePool, TablePool
from botorch_vecopt.study.saving import SavedStudy

_NO_ARCHIVE: dict[str, Any] = {"labels": [], "runs": [], "issued": [], "shelved": [], "retracted": []}


def upgraded(content: dict[str, Any], version: int) -> SavedStudy:
    if version < 3:
        content = _as_version_3(content)
    content = {"known": {}, "archive": _NO_ARCHIVE} | content
    ledger = content["ledger"]
    archive = content["archive"]
    metrics = content["problem"]["metrics"]
    measured = [name for name in metrics if name not in content["known"]]
    pool = _pool(content)
    return SavedStudy(
        _question(content, measured, pool),
        pool,
        _records(ledger, archive, measured),
        Memory.of_old_state(content["state"], metrics),
        Archive(
            runs=dict(archive["runs"]),
            issued=dict(archive["issued"]),
            retracted=tuple(map(tuple, archive["retracted"])),
            started=tuple(ledger["started"]),
            deaths=tuple(ledger["deaths"]),
            # These versions took examples as they are numbered, which a test set that is under way keeps.
            order=None if content["problem"]["noise"].get("max_replicates") else content["problem"]["seed"],
        ),
    )


def _as_version_3(content: dict[str, Any]) -> dict[str, Any]:
    ledger = content["ledger"]
    # Versions 1 and 2 counted each arm's failures themselves.
    omitting = [arm for arm, *omissions, _ in ledger["streaks"] if any(omissions)]
    return content | {
        "algorithm": content["problem"]["algorithm"],
        "has_model": False,
        "ledger": ledger | {"asked": np.isin(ledger["arms"], omitting), "started": [], "deaths": []},
        "state": content["memory"],
    }


def _question(content: dict[str, Any], measured: list[Name], pool: Pool) -> Question:
    problem = content["problem"]
    noise = problem["noise"]
    settings = {name: dict(own["settings"]) for name, own in content["archive"]["shelved"]}
    columns = {
        "epsilon": (problem["metrics"], problem["epsilon"]),
        "variance": (measured, noise["variance"]),
        "bounds": (measured, noise.get("bounds")),
        "cost": (measured, problem["costs"]),
    }
    for key, (names, values) in columns.items():
        for name, value in zip(names, () if values is None else values, strict=False):
            settings.setdefault(name, {})[key] = value

    def stated(key: str) -> dict[Name, Any]:
        found = {name: own[key] for name, own in settings.items() if key in own}
        return {
            name: np.asarray(value).tolist() for name, value in found.items() if not np.isnan(value).any()
        }

    exact = bool(problem["epsilon"][0] == 0)
    correlations = np.ndenumerate(noise["correlation"]) if noise["correlation"] is not None else ()
    constraints = [Constraint(**each) for each in problem["constraints"]]
    filters = [Constraint.at_most(**each) for each in problem.get("filters", ())]
    return Question(
        objectives=tuple(problem["metrics"][: len(problem["signs"])]),
        signs=tuple(problem["signs"].tolist()),
        parameters=tuple(name for name in pool.parameters if name not in measured),
        constraints=(*constraints, *filters),
        known={name: Unsaved() if is_function else None for name, is_function in content["known"].items()},
        cone=old_cone(problem["cone"]),
        exact=exact,
        epsilon={} if exact else stated("epsilon"),
        delta=problem["delta"],
        guarantee=problem["guarantee"],
        noise_variance=stated("variance"),
        noise_correlation={(measured[a], measured[b]): float(value) for (a, b), value in correlations},
        bounds={name: tuple(ends) for name, ends in stated("bounds").items()},
        costs=stated("cost"),
        max_replicates=noise.get("max_replicates"),
        max_evaluations=problem["max_evaluations"],
        seed=problem["seed"],
        algorithm=old_algorithm(content["algorithm"]),
        model=Unsaved() if content["has_model"] else None,
    )


def _records(ledger: dict[str, Any], archive: dict[str, Any], measured: list[Name]) -> Records:
    status = Status.of_values(ledger["values"], ledger["asked"])
    status[ledger.get("void", [])] = Status.COMPLETED  # All of their metrics are shelved.
    return Records(
        tuple(measured),
        new_rows(ledger["arms"], ledger["values"], ledger["errors"], ledger.get("blocks", -1), status),
        labels=tuple(archive["labels"]),
        pending=tuple(map(tuple, ledger["pending"])),
        excluded=frozenset(ledger.get("excluded", ())),
        shelved={name: own["rows"] for name, own in archive["shelved"]},
    )


def _pool(content: dict[str, Any]) -> Pool:
    if "space" not in content:
        return TablePool(table_from(content["pool"]), content["targets"] and table_from(content["targets"]))
    axes = []
    for stored in content["space"]["parameters"]:
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
        }
        axes.append(Axis(**fields, coded=not all(map(is_number, stored["choices"] or ()))))
    constraints = tuple(Constraint.at_most(**each) for each in content["space"]["constraints"])
    return SpacePool(SearchSpace(tuple(axes), constraints), content["points"], content["sample"])
