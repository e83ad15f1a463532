"""What Ax's storage forgets of an experiment, and putting it back after a reload.

Both storages keep only the first metric of an outcome constraint, without its weight. SQL splits a sum among
several objectives into separate ones. JSON forgets which parameters are disabled or backfilled.
"""

import math
from typing import Any

from ax.core.experiment import Experiment
from ax.core.map_metric import MapMetric
from ax.core.objective import Objective
from ax.core.outcome_constraint import OutcomeConstraint
from ax.core.types import ComparisonOp

from botorch_vecopt.ax.objectives import objective_terms, outcome_constraints, translated
from botorch_vecopt.problem.constraints import Terms


def noted(experiment: Experiment) -> dict[str, Any]:
    """The notes from which `restore` can mend a reloaded copy of the experiment."""
    config = experiment.optimization_config
    parameters = experiment.search_space.parameters
    limits = (
        [translated(bound) for bound in outcome_constraints(config) if not bound.relative] if config else []
    )
    return {
        "objectives": objective_terms(config) if config else [],
        "constraints": [[list(limit.weights.items()), limit.bound] for limit in limits],
        "parameters": [[name, p.default_value, p.backfill_value] for name, p in parameters.items()],
    }


def restore(experiment: Experiment, notes: dict[str, Any]) -> None:
    """Mend whatever is just as storage would have left it. Anything else is the user's own change."""
    if experiment.db_id is None:
        for name, default, backfill in notes["parameters"]:
            if (parameter := experiment.search_space.parameters.get(name)) is not None:
                parameter._default_value, parameter._backfill_value = default, backfill
    if (config := experiment.optimization_config) is None:
        return
    if experiment.db_id is not None:
        _restore_objectives(experiment, [[tuple(term) for term in terms] for terms in notes["objectives"]])
    remaining = [([tuple(term) for term in terms], bound) for terms, bound in notes["constraints"]]
    for bounds in (config.outcome_constraints, getattr(config, "objective_thresholds", [])):
        for position, bound in enumerate(bounds):
            if (note := next((note for note in remaining if _is_remnant(bound, *note)), None)) is not None:
                remaining.remove(note)
                bounds[position] = _restored(experiment, bound, note[0])


def _restore_objectives(experiment: Experiment, objectives: list[Terms]) -> None:
    config = experiment.optimization_config
    split = [[(name, math.copysign(1, weight))] for terms in objectives for name, weight in terms]
    if (found := objective_terms(config)) != objectives and sorted(found) == sorted(split):
        config._objective = Objective(
            ", ".join(map(_expression, objectives)),
            metric_name_to_signature=config.objective.metric_name_to_signature,
            _parsed=([name for terms in objectives for name, _ in terms], objectives),
        )


def _is_remnant(bound: OutcomeConstraint, terms: Terms, limit: float) -> bool:
    found = translated(bound)
    ((name, weight), *others) = found.weights.items()
    same = name == terms[0][0] and math.isclose(found.bound, limit, rel_tol=1e-5)  # MySQL keeps a float32.
    return same and not others and abs(weight) == 1 and not bound.relative


def _restored(experiment: Experiment, remnant: OutcomeConstraint, terms: Terms) -> OutcomeConstraint:
    sign, operator = (1, ">=") if remnant.op == ComparisonOp.GEQ else (-1, "<=")
    terms = [(name, sign * weight) for name, weight in terms]
    if terms == [(remnant.metric_names[0], 1)]:
        return remnant
    for name, _ in terms:
        if name not in experiment.metrics:
            experiment.add_tracking_metric(MapMetric(name))
    return OutcomeConstraint(
        f"{_expression(terms)} {operator} {remnant.bound!r}",
        metric_name_to_signature={name: experiment.metrics[name].signature for name, _ in terms},
    )


def _expression(terms: Terms) -> str:
    return " + ".join(f"{weight!r}*{name}" for name, weight in terms)
