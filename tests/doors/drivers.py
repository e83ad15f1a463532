"""One way to drive each front door, on a grid of integer parameters."""

import itertools

import numpy as np
import optuna
import pandas as pd
import torch
from ax.api.client import Client
from ax.api.configs import RangeParameterConfig
from ax.exceptions.core import OptimizationComplete
from botorch.models import SingleTaskGP
from gpytorch.kernels import RBFKernel
from optuna.storages.journal import JournalFileBackend, JournalStorage

import botorch_vecopt.ax
import botorch_vecopt.optuna
from botorch_vecopt import ParetoSetSampling, Study
from botorch_vecopt.ax import ParetoSetStrategy
from botorch_vecopt.optuna import ParetoSetSampler


class Door:
    """``sizes`` gives each parameter's number of values. ``others`` are the metrics beside the objectives."""

    def __init__(self, folder, sizes, objectives, others=(), **settings):
        self.folder, self.sizes, self.objectives = folder, sizes, objectives
        self.names = [name.removeprefix("-") for name in objectives]
        self.metrics = [*self.names, *others]
        self.grid = pd.DataFrame(itertools.product(*map(range, sizes.values())), columns=list(sizes))
        self.start({"seed": 0} | settings)

    def arm(self, point):
        return int(np.ravel_multi_index([int(point[name]) for name in self.sizes], list(self.sizes.values())))

    def run(self, evaluate, limit=400):
        """Evaluate until the run ends, and return the points. ``evaluate`` gives None for a failure."""
        asked = []
        while len(asked) < limit and (point := self.step(evaluate)) is not None:
            asked.append(tuple(point[name] for name in self.sizes))
        return asked

    def answer(self, result=None):
        result = result or self.result()
        frame = result.to_frame() if "a" in result.to_frame() else self.grid
        return sorted(map(tuple, frame.loc[result.pareto, list(self.sizes)].to_numpy(int).tolist()))


class StudyDoor(Door):
    def start(self, settings):
        self.study = Study(self.grid, self.objectives, **settings)

    def step(self, evaluate):
        if self.study.done:
            return None
        (point,) = self.study.parameterizations(self.study.ask(1))
        self.add(point, evaluate(point))
        return point

    def add(self, point, values, sem=None, block=None):
        values = values or dict.fromkeys(self.study.metrics, np.nan)
        self.study.tell([self.arm(point)], values, sem, block=block)

    def change(self, **settings):
        self.study.revise(**settings)

    def exclude(self, values):
        self.study.exclude((self.grid[list(values)] == values).all(axis=1))

    def reload(self):
        self.study.save(self.folder / "study")
        self.study = Study.load(self.folder / "study")

    def result(self):
        return self.study.result()


class BoTorchDoor(Door):
    """The user's loop, with a fixed Gaussian process that is told the noise."""

    def start(self, settings):
        self.noise = max(settings.pop("noise_std", 0), 2e-3)
        self.X = torch.tensor(self.grid.to_numpy(float)) / max(self.sizes.values())
        self.rows, self.settings, self.sampler = [], settings, None

    def refit(self):
        arms, values, variances = (torch.tensor(np.array(part)) for part in zip(*self.rows, strict=True))
        kernel = RBFKernel(batch_shape=values.shape[1:] if values.shape[1] > 1 else torch.Size())
        kernel.lengthscale = 0.3
        model = SingleTaskGP(self.X[arms], values, variances, covar_module=kernel).eval()
        self.sampler = self.sampler or ParetoSetSampling(model, objectives=self.objectives, **self.settings)
        self.sampler.model = model

    def step(self, evaluate):
        if len(self.rows) < 3:
            arm = (0, len(self.X) // 2, len(self.X) - 1)[len(self.rows)]
        elif len(chosen := self.sampler(self.X)):
            arm = int((chosen == self.X).all(1).nonzero())
        else:
            return None
        point = self.grid.iloc[arm].to_dict()
        self.add(point, evaluate(point))
        return point

    def add(self, point, values, sem=None, block=None):
        variances = [(sem or {}).get(name, self.noise) ** 2 for name in self.metrics]
        self.rows.append((self.arm(point), [float(values[name]) for name in self.metrics], variances))
        self.refit()

    def change(self, **settings):
        self.sampler.revise(**settings)

    def reload(self):
        """The loop's state is its model."""

    def result(self):
        self.sampler(self.X)
        return self.sampler.result()


class AxDoor(Door):
    def start(self, settings):
        self.client = Client()
        parameters = [RangeParameterConfig(name, (0, size - 1), "int") for name, size in self.sizes.items()]
        self.client.configure_experiment(parameters, name="experiment")
        self.client.configure_optimization(", ".join(self.objectives))
        self.change(**settings)

    def step(self, evaluate):
        try:
            ((index, point),) = self.client.get_next_trials(1).items()
        except OptimizationComplete:
            return None
        self.end(index, evaluate(point))
        return point

    def end(self, index, values, sem=None):
        if values is None:
            self.client.mark_trial_failed(index)
        elif values == "stopped":
            self.client.attach_data(index, dict.fromkeys(self.names, 0.0), progression=1)
            self.client.mark_trial_early_stopped(index)
        else:
            data = {name: (float(each), sem[name]) if sem else float(each) for name, each in values.items()}
            self.client.complete_trial(index, data)

    def add(self, point, values, sem=None, block=None):
        index = self.client.attach_trial(point)
        if block is not None:
            self.client._experiment.trials[index].update_run_metadata({"block": block})
        self.end(index, values, sem)

    def change(self, **settings):
        self.client.set_generation_strategy(ParetoSetStrategy(**settings))

    def exclude(self, values):
        self.change(exclude=[values])

    def reload(self):
        self.client.save_to_json_file(self.folder / "ax.json")
        self.client = Client.load_from_json_file(self.folder / "ax.json")

    def result(self, **changes):
        return botorch_vecopt.ax.get_result(self.client, **changes)


class OptunaDoor(Door):
    def start(self, settings):
        directions = ["minimize" if name.startswith("-") else "maximize" for name in self.objectives]
        self.study = optuna.create_study(
            study_name="s",
            storage=self.storage(),
            directions=directions,
            sampler=ParetoSetSampler(**settings),
        )
        self.study.set_metric_names(self.names)

    def storage(self):
        return JournalStorage(JournalFileBackend(str(self.folder / "journal")))

    def run(self, evaluate, limit=400, sem=None, block=None):
        def objective(trial):
            values = evaluate({name: trial.suggest_int(name, 0, n - 1) for name, n in self.sizes.items()})
            if values == "stopped":
                raise optuna.TrialPruned
            values = values or dict.fromkeys(self.names, np.nan)
            attributes = {name: each for name, each in values.items() if name not in self.names}
            attributes |= {f"{name}_sem": each for name, each in (sem or {}).items()}
            for name, each in (attributes | {"block": block}).items():
                trial.set_user_attr(name, each)
            return [values[name] for name in self.names]

        first = len(self.study.get_trials(deepcopy=False))
        self.study.optimize(objective, limit)
        return [tuple(trial.params[name] for name in self.sizes) for trial in self.study.trials[first:]]

    def add(self, point, values, sem=None, block=None):
        self.study.enqueue_trial(point)
        self.run(lambda _: values, 1, sem, block)

    def change(self, **settings):
        self.study.sampler = ParetoSetSampler(**settings)
        # A sampler stores its settings when it is first used, which another process must see.
        self.study.tell(self.study.ask(), state=optuna.trial.TrialState.FAIL)

    def exclude(self, values):
        self.change(exclude=[values])

    def reload(self):
        self.study = optuna.load_study(study_name="s", storage=self.storage(), sampler=ParetoSetSampler())

    def result(self, **changes):
        return botorch_vecopt.optuna.get_result(self.study, **changes)
