"""The generation strategy, its node, and their storage."""

import base64
import time
import weakref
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
from botorch_vecopt.ax.run import Run
from botorch_vecopt.ax.settings import Settings, pool_rows
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.study import storage

_NAME, _SETTINGS, _STATE = "ParetoSet", "botorch_vecopt.ax.settings", "botorch_vecopt.ax.state"
_MAX_PROBED = 64
# Kept apart from the nodes, since Ax compares and copies their attributes when it stores them.
_ADAPTERS: dict[int, tuple[Data, Any, Adapter]] = {}


def _to_text(kind: str, content: dict[str, Any]) -> str:
    return base64.b64encode(storage.to_bytes(kind, content)).decode()


def _from_text(kind: str, text: str) -> dict[str, Any]:
    return storage.from_bytes(kind, base64.b64decode(text), "The stored ParetoSetStrategy")


@lru_cache(maxsize=1)
def _settings(text: str) -> Settings:
    return Settings.from_dict(_from_text(_SETTINGS, text))


class ParetoSetNode(GenerationNode):
    """Holds the settings, since a node is the one part of a strategy that Ax stores as it is."""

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

    Example::

        client.configure_optimization(objective="accuracy, -latency")
        client.set_generation_strategy(ParetoSetStrategy(epsilon={"accuracy": 0.005, "latency": 2.0}))
    """

    def __init__(
        self,
        algorithm: Algorithm | None = None,
        cone: Cone | None = None,
        epsilon: Any = None,
        delta: float = 0.05,
        guarantee: str = "cover",
        pool: pd.DataFrame | None = None,
        noise_std: Any = None,
        max_evaluations: int | None = None,
        seed: int | None = None,
    ) -> None:
        rows = None if pool is None else pool_rows(pool)
        seed = int(np.random.default_rng().integers(2**62)) if seed is None else seed
        settings = Settings(
            algorithm, cone, epsilon, delta, guarantee, rows, noise_std, max_evaluations, seed
        )
        super().__init__(nodes=[ParetoSetNode(_to_text(_SETTINGS, settings.to_dict()))], name=_NAME)

    def settings(self) -> Settings:
        """The settings, brought up to date with the experiment's objectives."""
        stored = _settings(self._curr.settings)
        settings = stored if self._experiment is None else stored.seeing(self._experiment)
        if settings.objectives != stored.objectives:
            self._curr.settings = _to_text(_SETTINGS, settings.to_dict())
        return settings

    def state(self) -> dict[str, Any] | None:
        """What the last suggestion stored."""
        stored = self._generator_runs and self._generator_runs[-1]._generator_state_after_gen
        return _from_text(_STATE, stored[_STATE]) if stored else None

    def _run(self, experiment: Experiment, data: Data | None = None) -> Run:
        self.experiment = experiment
        run = Run(experiment, self.settings(), self.state(), data)
        run.settle()
        return run

    def gen(
        self,
        experiment: Experiment,
        data: Data | None = None,
        n: int | None = None,
        fixed_features: ObservationFeatures | None = None,
        num_trials: int = 1,
    ) -> list[list[GeneratorRun]]:
        """Up to ``num_trials`` trials, chosen together."""
        if fixed_features is not None and fixed_features.parameters:
            raise UnsupportedError(
                "ParetoSetStrategy cannot fix parameters for a trial. Fix them in the search space."
            )
        if n not in (None, 1):
            raise UnsupportedError(
                "ParetoSetStrategy makes one arm per trial. Ask for several trials instead."
            )
        start, run = time.monotonic(), self._run(experiment, data)
        requests = run.engine.ask(max(num_trials, 1))
        runs = [
            GeneratorRun(
                arms=[Arm(parameters=run.points.parameterization(run.pool[arm]))],
                gen_time=(time.monotonic() - start) / len(requests),
                fit_time=0.0,
                generator_key=_NAME,
                generation_node_name=_NAME,
            )
            for arm, _ in requests
        ]
        if runs and self._generator_runs:  # Only the newest state is ever read.
            self._generator_runs[-1]._generator_state_after_gen = None
        self._generator_runs += runs
        if self._generator_runs:
            self._generator_runs[-1]._generator_state_after_gen = {_STATE: _to_text(_STATE, run.state())}
        if runs:
            return [[generator_run] for generator_run in runs]
        # A runner will bring in the running trials anyway, and their results could reopen the question.
        if run.engine.done and not (run.engine.ledger.pending and experiment.runner is not None):
            raise OptimizationComplete("The run has ended. botorch_vecopt.ax.get_result gives the answer.")
        raise DataRequiredError("ParetoSetStrategy is waiting for the results of the running trials.")

    def current_generator_run_limit(self) -> tuple[int, bool]:
        """For ``AxClient``: how many trials can be made one by one, and whether the run has ended."""
        engine = self._run(self.experiment).engine
        done, count = engine.done, len(engine.ask(_MAX_PROBED))
        return count if count < _MAX_PROBED else -1, done

    def clone_reset(self) -> "ParetoSetStrategy":
        return GenerationStrategy(nodes=[ParetoSetNode(self._curr.settings)], name=self.name)


def _node_to_dict(node: ParetoSetNode) -> dict[str, Any]:
    node.generation_strategy.settings()
    return {"__type": ParetoSetNode.__name__, "settings": node.settings}


def _strategy_to_dict(strategy: ParetoSetStrategy) -> dict[str, Any]:
    """As Ax stores any strategy, but without touching ``adapter``, which would fit a model."""
    view = SimpleNamespace(**vars(strategy), name=strategy.name, current_node_name=_NAME, adapter=None)
    view._db_id = strategy.db_id
    return generation_strategy_to_dict(view) | {"__type": GenerationStrategy.__name__}


CORE_ENCODER_REGISTRY.update({ParetoSetNode: _node_to_dict, ParetoSetStrategy: _strategy_to_dict})
CORE_DECODER_REGISTRY[ParetoSetNode.__name__] = ParetoSetNode
