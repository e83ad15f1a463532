"""The generation strategy, its node, and their storage."""

import contextlib
import time
import weakref
from functools import reduce
from types import SimpleNamespace
from typing import Any

import numpy as np
from ax.adapter.base import Adapter
from ax.adapter.registry import Generators
from ax.core.arm import Arm
from ax.core.data import Data
from ax.core.experiment import Experiment
from ax.core.generator_run import GeneratorRun
from ax.core.observation import ObservationFeatures
from ax.exceptions.core import DataRequiredError, OptimizationComplete, UnsupportedError
from ax.generation_strategy.generation_node import GenerationNode
from ax.generation_strategy.generation_strategy import GenerationStrategy
from ax.storage.json_store.encoders import generation_strategy_to_dict
from ax.storage.json_store.registry import CORE_DECODER_REGISTRY, CORE_ENCODER_REGISTRY

from botorch_vecopt.ax import labels, migration, pages, restoration
from botorch_vecopt.ax.objectives import question_of
from botorch_vecopt.ax.run import replay_of
from botorch_vecopt.domains.known import Known
from botorch_vecopt.engine.memory import Memory
from botorch_vecopt.engine.state import RunState
from botorch_vecopt.question.question import Unsaved
from botorch_vecopt.question.settings import DEFAULT, checked
from botorch_vecopt.surrogates.external import Factory
from botorch_vecopt.trials.replay import Stored
from botorch_vecopt.trials.settings import Settings, TrialDoor

_NAME = "ParetoSet"
_MAX_PROBED = 64
# These are kept apart from Ax's objects, since Ax compares and copies their attributes to store them.
_ADAPTERS: dict[int, tuple[Data, Any, Adapter]] = {}
_SETTINGS: dict[int, Settings] = {}  # each strategy's, with the user's functions
_LATEST: dict[int, tuple[Settings, str]] = {}  # each experiment's settings and state, for its next strategy

labels.save_metadata_of(lambda experiment: id(experiment) in _LATEST)


def _put(registry: dict[int, Any], owner: object, value: Any) -> None:
    if id(owner) not in registry:
        weakref.finalize(owner, registry.pop, id(owner), None)
    registry[id(owner)] = value


class ParetoSetNode(GenerationNode):
    """Marks a stored strategy as ours, with its format version. The rest is in `pages`."""

    def __init__(self, settings: str) -> None:
        super().__init__(name=_NAME, generator_specs=[])
        self.settings = settings

    def __setattr__(self, name: str, value: Any) -> None:
        # Ax loads every strategy as a plain GenerationStrategy, and then attaches it to its nodes.
        if name == "_generation_strategy" and type(value) is GenerationStrategy:
            value.__class__ = ParetoSetStrategy
        super().__setattr__(name, value)

    def _fit(self, experiment: Experiment, data: Data | None = None, **kwargs: Any) -> None:
        """Ax calls this to refresh the adapter, which here follows the data by itself."""

    @property
    def _fitted_adapter(self) -> Adapter | None:
        """Ax's own model, for its predictions and reports. It is fitted only when one of them asks."""
        experiment = self.generation_strategy._experiment
        if experiment is None or experiment.lookup_data().empty or not experiment.completed_trials:
            return None
        data = experiment.lookup_data()
        inputs = [trial.status for trial in experiment.trials.values()], experiment.optimization_config
        cached = _ADAPTERS.get(id(self))
        if cached is None or cached[0] is not data or cached[1] != inputs:
            finite = Data(df=data.full_df[np.isfinite(data.full_df["mean"])])
            adapter = Generators.BOTORCH_MODULAR(experiment=experiment, data=finite)
            cached = data, inputs, adapter
            _put(_ADAPTERS, self, cached)
        return cached[2]

    @property
    def generator_spec_to_gen_from(self) -> None:
        return None

    def __repr__(self) -> str:
        return f"ParetoSetNode(name={self.name!r})"


class ParetoSetStrategy(TrialDoor, GenerationStrategy):
    """Finds the Pareto set under a cone, and ends the experiment when it is known.

    Objectives, signs, constraints and thresholds come from the experiment. When the run has ended,
    ``get_next_trials`` raises Ax's ``OptimizationComplete``, and `get_result` gives the answer.

    A strategy that replaces another of ours changes the settings that it is given, and keeps the rest;
    `botorch_vecopt.DEFAULT` removes one. The arguments are those of `botorch_vecopt.Study`, except:

    Args:
        pool: A DataFrame of parameterizations. By default a small finite space is enumerated, and any
            other is sampled, and then searched as the run goes.
        seed: By default it is drawn at the first suggestion, under the client's ``random_seed``.
        known: A dict of functions of a parameterization, by the name of the metric that each gives.
        block: The key of a trial's ``run_metadata`` for the label of its block. The default is "block".
        constraints: Bounds on metrics or on parameters, beside those that the experiment has.
        exclude: Dicts of parameters. A point with all values of one of them is neither proposed nor ranked.

    Example::

        client.configure_optimization(objective="accuracy, -latency")
        client.set_generation_strategy(ParetoSetStrategy(epsilon={"accuracy": 0.005, "latency": 2.0}))
    """

    _has_pages = False

    def _set_up(self, changes: dict[str, Any]) -> None:
        GenerationStrategy.__init__(self, nodes=[ParetoSetNode(pages.pack("settings", {}))], name=_NAME)
        self._assign(Settings().then(changes))

    def _settings(self) -> Settings:
        if id(self) not in _SETTINGS:
            _put(_SETTINGS, self, migration.read_settings(pages.read(self, "settings")))
        return _SETTINGS[id(self)]

    def _assign(self, settings: Settings) -> None:
        _put(_SETTINGS, self, settings)
        pages.write(self, "settings", pages.pack("settings", settings.without_functions()))
        if self._experiment is not None:
            _put(_LATEST, self._experiment, (settings, pages.read(self, "state")))

    def _stored(self) -> Stored | None:
        """What the last suggestion stored."""
        text = pages.read(self, "state")
        return migration.read_state(text) if text else None

    def _change(self, **changes: Any) -> None:
        self._assign(self._settings().then(checked(changes)))

    @property
    def model(self) -> Factory | None:
        """The function that builds your own model. It is never stored: assign it again after loading."""
        model = self._settings().latest("model")
        return None if isinstance(model, Unsaved) else model

    @model.setter
    def model(self, factory: Factory | None) -> None:
        self._change(model=factory or DEFAULT)

    @property
    def known(self) -> Known:
        """The functions of the known metrics. Like `model`, they are assigned again after loading."""
        return self._settings().latest("known")

    @known.setter
    def known(self, functions: Known) -> None:
        self._change(known={**self.known, **checked({"known": functions})["known"]})

    def __setattr__(self, name: str, value: Any) -> None:
        # Ax sets these two directly, in either order, when it loads a strategy or hands it to a client.
        attaching = name in ("_experiment", "_generator_runs") and value is not getattr(self, name, None)
        super().__setattr__(name, value)
        if name == "_generator_runs":
            self._has_pages = True
        if attaching and self._has_pages and self._experiment is not None:
            self._attach(self._experiment)

    def _attach(self, experiment: Experiment) -> None:
        """Mend an experiment that has just been loaded, or take over from its earlier strategy."""
        migration.move_to_pages(self)
        state = pages.read(self, "state")
        notes = pages.read(self, "notes")
        if id(experiment) not in _LATEST:
            if notes:
                restoration.restore(experiment, pages.unpack("notes", notes)[0])
        elif not notes:  # It has never been attached.
            earlier, state = _LATEST[id(experiment)]
            self._assign(_following(experiment, earlier, self._settings()))
        self._keep(state)

    def _keep(self, state: str) -> None:
        """Store the state, and the notes on the experiment as it is now."""
        _put(_LATEST, self.experiment, (self._settings(), state))
        pages.write(self, "notes", pages.pack("notes", restoration.noted(self.experiment)))
        pages.write(self, "state", state)

    def gen(
        self,
        experiment: Experiment,
        data: Data | None = None,
        n: int | None = None,
        fixed_features: ObservationFeatures | None = None,
        num_trials: int = 1,
    ) -> list[list[GeneratorRun]]:
        """Up to ``num_trials`` trials, chosen together."""
        _check_request(experiment, n, fixed_features)
        self.experiment = experiment
        start = time.monotonic()
        stored = self._stored()
        if stored is None:  # A client with a random_seed has seeded NumPy's global generator.
            stored = Stored(Memory(RunState()), seed=int(np.random.randint(2**31 - 1)))
        replay = replay_of(experiment, self._settings(), stored, data=data)
        replay.warn()
        engine = replay.engine
        arms = [arm for arm, _ in engine.ask(max(num_trials, 1))]
        runs = [
            GeneratorRun(
                arms=[Arm(parameters=parameters)],
                gen_time=(time.monotonic() - start) / len(arms),
                fit_time=0.0,
                generator_key=_NAME,
                generation_node_name=_NAME,
            )
            for parameters in replay.domain.facts.parameterizations(replay.domain.points[arms])
        ]
        self._keep(pages.pack("state", replay.stored()))
        pages.flush(self, "notes", "state")
        self._generator_runs.extend(runs)
        if runs:
            return [[generator_run] for generator_run in runs]
        # A runner will bring in the running trials anyway, and their results could reopen the question.
        if engine.done and not (engine.records.pending and experiment.runner is not None):
            raise OptimizationComplete("The run has ended. botorch_vecopt.ax.get_result gives the answer.")
        raise DataRequiredError("ParetoSetStrategy is waiting for the results of the running trials.")

    def current_generator_run_limit(self) -> tuple[int, bool]:
        """For ``AxClient``: how many trials can be made one by one, and whether the run has ended."""
        engine = replay_of(self.experiment, self._settings(), self._stored()).engine
        done = engine.done
        count = len(engine.ask(_MAX_PROBED))
        return count if count < _MAX_PROBED else -1, done

    def clone_reset(self) -> ParetoSetStrategy:
        clone = ParetoSetStrategy()
        clone._assign(self._settings())
        return clone


def _following(experiment: Experiment, earlier: Settings, own: Settings) -> Settings:
    """The settings of a strategy that takes over from one with the ``earlier``."""
    with contextlib.suppress(ValueError, UnsupportedError):  # The objectives may be missing, or others.
        earlier = Settings(question_of(experiment, earlier))
    return reduce(Settings.then, own.changes, earlier)


def _check_request(experiment: Experiment, n: int | None, fixed: ObservationFeatures | None) -> None:
    """Refuse what a suggestion would otherwise ignore."""
    if fixed is not None and fixed.parameters:
        raise UnsupportedError(
            "ParetoSetStrategy cannot fix parameters for a trial. Fix them in the search space."
        )
    if n not in (None, 1):
        raise UnsupportedError("ParetoSetStrategy makes one arm per trial. Ask for several trials instead.")
    if getattr(experiment.optimization_config, "pruning_target_parameterization", None) is not None:
        raise UnsupportedError("ParetoSetStrategy does not support pruning_target_parameterization.")
    if any(experiment.auxiliary_experiments_by_purpose.values()):
        raise UnsupportedError(
            "ParetoSetStrategy does not learn from auxiliary experiments. Attach their trials instead."
        )


def _node_to_dict(node: ParetoSetNode) -> dict[str, Any]:
    return {"__type": ParetoSetNode.__name__, "settings": node.settings}


def _strategy_to_dict(strategy: ParetoSetStrategy) -> dict[str, Any]:
    """As Ax stores any strategy, but without touching ``adapter``, which would fit a model."""
    if strategy._experiment is not None:
        strategy._keep(pages.read(strategy, "state"))
    view = SimpleNamespace(**vars(strategy), name=strategy.name, current_node_name=_NAME, adapter=None)
    view._db_id = strategy.db_id
    return generation_strategy_to_dict(view) | {"__type": GenerationStrategy.__name__}


CORE_ENCODER_REGISTRY.update({ParetoSetNode: _node_to_dict, ParetoSetStrategy: _strategy_to_dict})
CORE_DECODER_REGISTRY[ParetoSetNode.__name__] = ParetoSetNode
