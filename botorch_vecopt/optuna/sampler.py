"""The Optuna sampler."""

import contextlib
import copy
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.domains.known import Known, read_known
from botorch_vecopt.domains.space import Points
from botorch_vecopt.optuna import memory
from botorch_vecopt.optuna.blind import random_row, random_value
from botorch_vecopt.optuna.spaces import axes_of, axes_of_pool, distributions_of, nearest
from botorch_vecopt.optuna.trials import PROPOSAL, constraints_of, objectives_of, read_trials
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.problem.constraints import listed
from botorch_vecopt.surrogates.external import Factory
from botorch_vecopt.trials.replay import Functions, Replay, Stored
from botorch_vecopt.trials.result import TrialResult, result_of
from botorch_vecopt.trials.settings import Settings, pool_rows

_LOCK = threading.RLock()  # With ``n_jobs``, each suggestion must see the one before it as pending.
_FIRST_TRIALS = 10  # These run in any case, so that rare branches of the space can show.
_SAVING_GROWTH = 1.25  # of the trials, between two writes to the storage


@dataclass
class _Memory:
    """A sampler's own copy of one study's state, which is newer than the storage's."""

    study: str = ""
    stored: Stored | None = None
    saved: int = 0  # the results at the last write
    trials: list[Any] | None = None  # the progress of those that ``replay`` was built from
    replay: Replay | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Memory, (self.study, self.stored, self.saved)


class ParetoSetSampler(BaseSampler):
    """Finds the Pareto set under a cone, and stops the study when it is known.

    The objectives are named by ``study.set_metric_names``, or by position. `get_result` gives the answer.
    A sampler that is given no settings goes on with those that the study has stored. The arguments are those
    of `botorch_vecopt.Study`, except:

    Args:
        pool: A DataFrame of parameters to choose from. By default the space is the one that the trials show.
        constraints: Bounds on objectives, on user attributes or on parameters, such as ``"memory <= 512"``.
            Those of ``trial.set_constraint`` need no mention.
        known: A dict of functions of a trial's parameters, by the name of the metric that each gives.
        block: The user attribute that holds the label of a trial's block.

    Example::

        sampler = ParetoSetSampler(epsilon=[0.005, 2.0])
        study = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler)
        study.optimize(objective, n_trials=100)
        print(get_result(study))
    """

    def __init__(
        self,
        algorithm: Algorithm[Any] | None = None,
        cone: Cone | None = None,
        epsilon: Any = None,
        delta: float = 0.05,
        guarantee: str = "cover",
        pool: pd.DataFrame | None = None,
        noise_std: Any = None,
        max_evaluations: int | None = None,
        seed: int | None = None,
        model: Factory | None = None,
        bounds: Any = None,
        *,
        constraints: Sequence[str] | None = None,
        known: Sequence[str] | Known | None = None,
        max_replicates: int | None = None,
        block: str = "block",
    ) -> None:
        self._settings = Settings(
            algorithm=algorithm,
            cone=cone,
            epsilon=epsilon,
            delta=delta,
            guarantee=guarantee,
            pool=None if pool is None else pool_rows(pool),
            noise_std=noise_std,
            max_evaluations=max_evaluations,
            seed=seed,
            has_model=model is not None,
            bounds=bounds,
            constraints=listed(constraints),
            known=list(read_known(known)),
            max_replicates=max_replicates,
            block=block,
        )
        self._functions, self._memory = Functions(model, read_known(known)), _Memory()
        self._entropy = int(np.random.default_rng().integers(2**31)) if seed is None else seed

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {name: each for name, each in distributions_of(_trials(study)).items() if not each.single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with _LOCK:
            others = [each for each in _trials(study) if each.number != trial.number]
            if (replay := self._replay(study, others)) is None:
                return {}
            arm = replay.engine.ask_anyway(trial.number)
            offered = replay.points.parameterizations(replay.domain.points[[arm]])[0]
            study._storage.set_trial_system_attr(trial._trial_id, PROPOSAL, offered)
            self._keep(study, replay)
            self._memory.replay = None
        return {
            name: nearest(offered[name], each)
            for name, each in search_space.items()
            if offered.get(name) is not None
        }

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """For a parameter that no trial has shown yet, or whose range in this one is another."""
        offered = study._storage.get_trial_system_attrs(trial._trial_id).get(PROPOSAL, {})
        pool, constraints = self._settings.pool, self._settings.constraints
        if not offered and pool:
            offered = random_row(pool, constraints, np.random.default_rng([self._entropy, trial.number]))
        if offered.get(param_name) is not None:
            return nearest(offered[param_name], param_distribution)
        if None in getattr(param_distribution, "choices", ()) and (param_name in offered or pool):
            return None
        seed = np.random.default_rng([self._entropy, trial.number, *param_name.encode()]).integers(2**31)
        draw = partial(
            RandomSampler(int(seed)).sample_independent, study, trial, param_name, param_distribution
        )
        return random_value(param_name, param_distribution, draw, trial.params, constraints)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        ended = copy.copy(trial)  # Optuna stores the outcome only after this call.
        ended.state, ended.values = state, values
        with _LOCK:
            replay = self._replay(
                study, [ended if each.number == trial.number else each for each in _trials(study)]
            )
            early = trial.number + 1 < _FIRST_TRIALS and self._settings.noise_std is None
            early &= self._settings.max_replicates is None
            if replay is not None and not early and replay.engine.done:
                replay.engine.ask(1)  # This records the stop.
                self._keep(study, replay, now=True)
                with contextlib.suppress(RuntimeError):  # Under ask and tell there is no loop to stop.
                    study.stop()

    def _recalled(self, study: Study) -> tuple[Settings, Stored | None]:
        """The settings with their seed, and the newest state of this study."""
        if self._memory.study != (name := f"{study._study_id} {study.study_name}"):
            self._memory = _Memory(name)
        if self._memory.stored is None and (found := memory.read(study)):
            self._memory.stored = found[1]
            if self._settings.are_default:
                self._settings = replace(found[0], seed=self._settings.seed)
        settings, stored = self._settings, self._memory.stored
        seed = stored.seed if stored and settings.seed is None else self._entropy
        return replace(settings, seed=seed), stored

    def _replay(self, study: Study, trials: list[FrozenTrial]) -> Replay | None:
        """The run of these trials. The one that `after_trial` has judged serves the next suggestion too."""
        settings, stored = self._recalled(study)
        seen = [(each.number, each.state, len(each.params), PROPOSAL in each.system_attrs) for each in trials]
        if self._memory.replay is None or seen != self._memory.trials:
            self._memory.replay = _replay(study, trials, settings, stored, self._functions)
            self._memory.trials = seen
        return self._memory.replay

    def _keep(self, study: Study, replay: Replay, now: bool = False) -> None:
        """A journal keeps every write, so the storage gets the state only at times, and when ε is fixed."""
        kept, stored, count = self._memory, replay.stored(), replay.engine.run.ledger.count
        fixed = kept.stored is None or not np.array_equal(
            kept.stored.state["units"], stored.state["units"], True
        )
        if now or fixed or count > kept.saved * _SAVING_GROWTH:
            memory.write(study, self._settings, stored)
            kept.saved = count
        kept.stored = stored


def _trials(study: Study) -> list[FrozenTrial]:
    """All of them. A pruner with brackets hands a sampler a study that shows only one bracket's."""
    return study._storage.get_all_trials(study._study_id, deepcopy=False)


def _replay(
    study: Study,
    trials: list[FrozenTrial],
    settings: Settings,
    stored: Stored | None,
    functions: Functions,
    trials_only: bool = False,
) -> Replay | None:
    """The run, once a trial has been completed. Only then is it clear that a whole space has been shown."""
    if not any(trial.state == TrialState.COMPLETE and trial.params for trial in trials):
        return None
    objectives = objectives_of(getattr(study, "_study", study))  # A pruner's view of a study has no names.
    constraints: list[Any] = [*settings.constraints, *constraints_of(trials, objectives)]
    problem = settings.problem(objectives, constraints, {name for trial in trials for name in trial.params})
    whole = {name for relation in problem.filters for name in relation.weights}
    axes = axes_of_pool(settings.pool) if settings.pool else axes_of(trials, whole)
    points, rows = Points(axes, problem.filters), read_trials(trials, problem, axes, settings.block)
    return Replay(problem, problem.metrics, points, rows, settings, stored, functions, trials_only)


def get_result(study: Study, **settings: Any) -> TrialResult:
    """The Pareto set of a study, at any time.

    The keyword arguments are ``cone``, ``epsilon``, ``delta``, ``guarantee``, ``noise_std``, ``bounds``,
    ``constraints``, ``max_replicates`` and ``block``.

    For a study that a `ParetoSetSampler` has run, here or in another process, they re-read
    the trials with other settings. For any other they state the question, and the pool is what was tried.
    """
    return result_of(_replay_of(study, settings))


def forecast(study: Study, **settings: Any) -> tuple[float, float]:
    """An 80% range for the further trials that a certificate needs.

    The arguments are those of `get_result`.
    """
    return _replay_of(study, settings).engine.forecast()


def _replay_of(study: Study, changes: dict[str, Any]) -> Replay:
    if not isinstance(study, Study):
        raise ValueError(f"study must be an Optuna study; got a {type(study).__name__}.")
    sampler, trials, functions = study.sampler, _trials(study), Functions()
    found: tuple[Settings, Stored | None] | None
    with _LOCK:
        if isinstance(sampler, ParetoSetSampler):
            found, functions = sampler._recalled(study), sampler._functions
        else:
            found = memory.read(study)
    settings, stored = found or (Settings(), None)
    replay = _replay(study, trials, settings.changed(changes), stored, functions, trials_only=found is None)
    if replay is None:
        raise ValueError("The study has no completed trial with parameters yet.")
    return replay
