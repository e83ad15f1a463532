"""The Optuna sampler."""

import contextlib
import copy
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, PartialFixedSampler, RandomSampler
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from botorch_vecopt.domains.search_space import Parameters
from botorch_vecopt.inputs.labels import same
from botorch_vecopt.optuna.blind import random_row, random_value
from botorch_vecopt.optuna.memory import Documents
from botorch_vecopt.optuna.run import all_trials, has_shown_its_space, question_of, replay_of
from botorch_vecopt.optuna.spaces import distributions_of, is_plain, nearest, storable
from botorch_vecopt.optuna.trials import LIMIT, PROPOSAL, given_parameters
from botorch_vecopt.question.question import without_functions
from botorch_vecopt.trials.replay import Replay, Stored
from botorch_vecopt.trials.settings import Settings, TrialDoor, TrialQuestion

_LOCK = threading.RLock()  # With ``n_jobs``, each suggestion must see the one before it as pending.
_SAVING_GROWTH = 1.25  # of the trials, between two writes of the state to the storage


@dataclass
class _Cache:
    """A sampler's own copy of one study's state, which is newer than the storage's."""

    stored: Stored | None = None
    saved: int = 0  # the results at the last write
    replay: Replay | None = None
    basis: Any = None  # the settings and the progress of the trials that ``replay`` was built from

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cache, (self.stored, self.saved)


class ParetoSetSampler(TrialDoor, BaseSampler):
    """Finds the Pareto set under a cone, and stops the study when it is known.

    The objectives are named by ``study.set_metric_names``, or by position. `get_result` gives the answer.
    The settings are stored with the study. On resuming, those that are given change and the rest stay;
    `botorch_vecopt.DEFAULT` removes one. The arguments are those of `botorch_vecopt.Study`, except:

    Args:
        pool: A DataFrame of parameters to choose from. By default the space is the one that the trials show.
        constraints: Bounds on objectives, on user attributes or on parameters, such as ``"memory <= 512"``.
            Those of ``trial.set_constraint`` need no mention.
        known: A dict of functions of a trial's parameters, by the name of the metric that each gives.
        block: The user attribute that holds the label of a trial's block. The default is "block".
        exclude: Dicts of parameters. A point with all values of one of them is neither proposed nor ranked.

    Example::

        sampler = ParetoSetSampler(epsilon=[0.005, 2.0])
        study = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler)
        study.optimize(objective, n_trials=100)
        print(get_result(study))
    """

    def _set_up(self, changes: dict[str, Any]) -> None:
        self._changes = changes
        self._caches: dict[str | None, _Cache] = {}  # by the study's identity
        seed = changes.get("seed")
        self._entropy = seed if isinstance(seed, int) else int(np.random.default_rng().integers(2**31))

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        distributions = distributions_of(all_trials(study))
        return {name: each for name, each in distributions.items() if is_plain(each) and not each.single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with _LOCK:
            documents = Documents(study)
            others = [each for each in all_trials(study) if each.number != trial.number]
            if (replay := self._replay(study, others, documents)) is None:
                return {}
            held = {
                name: value for name, value in _held(study, trial).items() if name in replay.host.space.names
            }
            arm = replay.engine.ask_anyway(trial.number, held)
            offered: Parameters = {}
            if arm is not None:
                offered = replay.host.space.parameterizations(replay.domain.points[[arm]])[0]
            study._storage.set_trial_system_attr(trial._trial_id, PROPOSAL, storable(offered))
            if (limit := replay.question.max_replicates) is not None:
                study._storage.set_trial_system_attr(trial._trial_id, LIMIT, limit)
            self._keep(documents, replay)
            self._caches[documents.identity].replay = None
        # A value beyond the latest range is left to `sample_independent`, which knows this trial's own.
        allowed = {
            name: nearest(offered[name], each) for name, each in search_space.items() if name in offered
        }
        return {name: value for name, value in allowed.items() if same(value, offered[name])}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """For a parameter that no trial has shown yet, or whose range or choices in this one are others."""
        offered = study._storage.get_trial_system_attrs(trial._trial_id).get(PROPOSAL, {})
        if param_name in offered:
            return nearest(offered[param_name], param_distribution)
        settings = self._settings(Documents(study))
        pool, constraints, exclude = map(settings.latest, ("pool", "constraints", "exclude"))
        taken = _held(study, trial)
        if pool and not offered:
            generator = np.random.default_rng([self._entropy, trial.number])
            offered = random_row(pool, taken, constraints, exclude, generator)
        if param_name in offered:
            return nearest(offered[param_name], param_distribution)
        if pool and None in getattr(param_distribution, "choices", ()):
            return None
        seed = np.random.default_rng([self._entropy, trial.number, *param_name.encode()]).integers(2**31)
        draw = partial(
            RandomSampler(int(seed)).sample_independent, study, trial, param_name, param_distribution
        )
        return random_value(param_name, param_distribution, draw, offered | taken, constraints, exclude)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        ended = copy.copy(trial)  # Optuna stores the outcome only after this call.
        ended.state = state
        ended.values = values
        with _LOCK:
            documents = Documents(study)
            trials = [ended if each.number == trial.number else each for each in all_trials(study)]
            replay = self._replay(study, trials, documents)
            if replay is None:
                started = sum(each.state != TrialState.WAITING for each in trials)
                stop = started >= (self._settings(documents).latest("max_evaluations") or np.inf)
            else:
                stop = replay.engine.done or replay.engine.run.budget_left <= 0
            if stop and replay is not None:
                replay.engine.ask(1)  # This records the end.
                self._keep(documents, replay, now=True)
                if caveat := replay.host.caveat:
                    warnings.warn(caveat, stacklevel=2)
            if stop:
                with contextlib.suppress(RuntimeError):  # Under ask and tell there is no loop to stop.
                    study.stop()

    def _settings(self, documents: Documents) -> Settings:
        """The stored settings, followed by this sampler's arguments."""
        stored = documents.settings() or Settings()
        if stored.changes[-1:] == (without_functions(self._changes),):
            stored = replace(stored, changes=stored.changes[:-1])
        return stored.then(self._changes)

    def _seeded(self, question: TrialQuestion) -> TrialQuestion:
        return question if question.seed is not None else replace(question, seed=self._entropy)

    def _stored(self, documents: Documents) -> Stored | None:
        return self._caches.get(documents.identity, _Cache()).stored or documents.stored()

    def _replay(self, study: Study, trials: list[FrozenTrial], documents: Documents) -> Replay | None:
        """The run of these trials, once there is one. Any new settings are stored.

        The one that `after_trial` has judged serves the next suggestion too.
        """
        cache = self._caches.setdefault(documents.identify(), _Cache())
        earlier = documents.settings()
        progress = [
            (each.number, each.state, len(each.params), PROPOSAL in each.system_attrs) for each in trials
        ]
        if cache.replay is not None and cache.basis == (earlier, progress):
            return cache.replay
        replay = None
        settings = self._settings(documents)
        if has_shown_its_space(trials):
            question = self._seeded(question_of(study, trials, settings))
            replay = replay_of(question, trials, self._stored(documents))
            settings = Settings(question)
        settings = settings.without_functions()
        if settings != earlier:
            documents.write("settings", settings)
        cache.replay = replay
        cache.basis = settings, progress
        if replay is not None:
            replay.warn()
        return replay

    def _keep(self, documents: Documents, replay: Replay, now: bool = False) -> None:
        """A journal keeps every write, so the storage gets the state only at times, and when ε is fixed."""
        cache = self._caches[documents.identity]
        stored = replay.stored()
        count = replay.engine.records.count
        earlier = cache.stored
        settled = earlier and (earlier.memory.state.units, earlier.joined)
        if (
            now
            or settled != (stored.memory.state.units, stored.joined)
            or count > cache.saved * _SAVING_GROWTH
        ):
            documents.write("state", stored)
            cache.saved = count
        cache.stored = stored


def unwrapped(sampler: BaseSampler) -> tuple[BaseSampler, Parameters]:
    """The sampler inside of any `PartialFixedSampler`, and the values that those fix."""
    fixed: Parameters = {}
    while isinstance(sampler, PartialFixedSampler):
        fixed = sampler._fixed_params | fixed
        sampler = sampler._base_sampler
    return sampler, fixed


def _held(study: Study, trial: FrozenTrial) -> Parameters:
    """The values that a trial has or will have, whatever it is offered."""
    return unwrapped(study.sampler)[1] | given_parameters(trial)
