"""The generation strategy, its node, and their storage."""

import time
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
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

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.ax import migration, pages, restoration
from botorch_vecopt.ax.run import replay_of
from botorch_vecopt.domains.known import Known, read_known
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.surrogates.external import Factory
from botorch_vecopt.trials.replay import Functions, Replay, Stored
from botorch_vecopt.trials.settings import Settings, pool_rows

_NAME = "ParetoSet"
_MAX_PROBED = 64
# These are kept apart from Ax's objects, since Ax compares and copies their attributes to store them.
_ADAPTERS: dict[int, tuple[Data, Any, Adapter]] = {}
_FUNCTIONS: dict[int, Functions] = {}
_STATES: dict[int, str] = {}  # each experiment's newest state, which a new strategy takes over


@lru_cache(maxsize=1)
def _settings(text: str) -> Settings:
    return Settings.from_dict(pages.unpack("settings", text)[0])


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
            cached = _ADAPTERS[id(self)] = data, inputs, adapter
            weakref.finalize(self, _ADAPTERS.pop, id(self), None)
        return cached[2]

    @property
    def generator_spec_to_gen_from(self) -> None:
        return None

    def __repr__(self) -> str:
        return f"ParetoSetNode(name={self.name!r})"


class ParetoSetStrategy(GenerationStrategy):
    """Finds the Pareto set under a cone, and ends the experiment when it is known.

    Objectives, signs, constraints and thresholds come from the experiment. When the run has ended,
    ``get_next_trials`` raises Ax's ``OptimizationComplete``, and `get_result` gives the answer. The
    arguments are those of `botorch_vecopt.Study`, except:

    Args:
        pool: A DataFrame of parameterizations. By default a small finite space is enumerated, and any
            other is sampled, and then searched as the run goes.
        seed: By default it is drawn at the first suggestion, under the client's ``random_seed``.
        known: A dict of functions of a parameterization, by the name of the metric that each gives.
        block: The key of a trial's ``run_metadata`` that holds the label of its block.

    Example::

        client.configure_optimization(objective="accuracy, -latency")
        client.set_generation_strategy(ParetoSetStrategy(epsilon={"accuracy": 0.005, "latency": 2.0}))
    """

    _has_pages = False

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
        known: Sequence[str] | Known | None = None,
        max_replicates: int | None = None,
        block: str = "block",
    ) -> None:
        rows = None if pool is None else pool_rows(pool)
        settings = Settings(
            algorithm,
            cone,
            epsilon,
            delta,
            guarantee,
            rows,
            noise_std,
            max_evaluations,
            seed,
            model is not None,
            bounds,
            known=list(read_known(known)),
            max_replicates=max_replicates,
            block=block,
        )
        super().__init__(nodes=[ParetoSetNode(pages.pack("settings", {}))], name=_NAME)
        pages.write(self, "settings", pages.pack("settings", settings.to_dict()))
        self._assign(model=model, known=read_known(known))

    @property
    def model(self) -> Factory | None:
        """The function that builds your own model.

        It is never stored: assign it again to a loaded strategy.
        """
        return self._functions.model

    @model.setter
    def model(self, factory: Factory | None) -> None:
        self._assign(model=factory)

    @property
    def known(self) -> Known:
        """The functions of the known metrics. Like `model`, they are assigned again to a loaded strategy."""
        return self._functions.known

    @known.setter
    def known(self, functions: Known) -> None:
        self._assign(known=read_known(functions))

    @property
    def _functions(self) -> Functions:
        return _FUNCTIONS.get(id(self), Functions())

    def _assign(self, **functions: Any) -> None:
        _FUNCTIONS[id(self)] = replace(self._functions, **functions)
        weakref.finalize(self, _FUNCTIONS.pop, id(self), None)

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
        migration.upgrade(self)
        if id(experiment) not in _STATES and (notes := pages.read(self, "notes")):
            restoration.restore(experiment, pages.unpack("notes", notes)[0])
        self._keep(pages.read(self, "state") or _STATES.get(id(experiment), ""))

    def _keep(self, state: str) -> None:
        """Store the state, and the notes on the experiment as it is now."""
        if id(self.experiment) not in _STATES:
            weakref.finalize(self.experiment, _STATES.pop, id(self.experiment), None)
        _STATES[id(self.experiment)] = state
        pages.write(self, "notes", pages.pack("notes", restoration.noted(self.experiment)))
        pages.write(self, "state", state)

    def settings(self) -> Settings:
        """The arguments, with the seed that the run has drawn if none was given."""
        settings = _settings(pages.read(self, "settings"))
        stored = self.stored() if settings.seed is None else None
        return replace(settings, seed=stored.seed) if stored else settings

    def stored(self) -> Stored | None:
        """What the last suggestion stored."""
        return Stored(**pages.unpack("state", text)[0]) if (text := pages.read(self, "state")) else None

    def run(self, experiment: Experiment, settings: Settings, data: Data | None = None) -> Replay:
        """The experiment as it stands, under these settings."""
        if settings.has_model and self.model is None:
            raise ValueError(
                "This strategy was saved with a model of your own. Assign it again: "
                "client._generation_strategy.model = factory."
            )
        return replay_of(experiment, settings, self.stored(), self._functions, data)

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
        start, settings = time.monotonic(), self.settings()
        if settings.seed is None:  # A client with a random_seed has seeded NumPy's global generator.
            settings = replace(settings, seed=int(np.random.randint(2**31 - 1)))
        run = self.run(experiment, settings, data)
        requests = run.engine.ask(max(num_trials, 1))
        runs = [
            GeneratorRun(
                arms=[Arm(parameters=parameters)],
                gen_time=(time.monotonic() - start) / len(requests),
                fit_time=0.0,
                generator_key=_NAME,
                generation_node_name=_NAME,
            )
            for parameters in run.points.parameterizations(run.domain.points[[arm for arm, _ in requests]])
        ]
        self._keep(pages.pack("state", vars(run.stored())))
        pages.flush(self, "notes", "state")
        self._generator_runs.extend(runs)
        if runs:
            return [[generator_run] for generator_run in runs]
        # A runner will bring in the running trials anyway, and their results could reopen the question.
        if run.engine.done and not (run.engine.run.ledger.pending and experiment.runner is not None):
            raise OptimizationComplete("The run has ended. botorch_vecopt.ax.get_result gives the answer.")
        raise DataRequiredError("ParetoSetStrategy is waiting for the results of the running trials.")

    def current_generator_run_limit(self) -> tuple[int, bool]:
        """For ``AxClient``: how many trials can be made one by one, and whether the run has ended."""
        engine = self.run(self.experiment, self.settings()).engine
        done, count = engine.done, len(engine.ask(_MAX_PROBED))
        return count if count < _MAX_PROBED else -1, done

    def clone_reset(self) -> "ParetoSetStrategy":
        clone = ParetoSetStrategy(model=self.model, known=self.known)
        pages.write(clone, "settings", pages.read(self, "settings"))
        return clone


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
