"""Random tables from everyday practice, invented without regard to the method: a held-out check."""

import itertools
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.cases import Case


def _case(X, means, epsilon, draw: Callable, generator, featured=True) -> Case:
    """``means`` and ``draw(arms)`` hold one array for each objective. All noise comes from ``draw``."""
    truth = np.column_stack(means).astype(float)
    count = truth.shape[1]
    case = Case(X, truth, np.array(epsilon), np.zeros(count), generator, featured, None, objectives=count)
    case.measure = lambda arms: (np.column_stack(draw(arms)).astype(float), None)
    return case


def _grid(*levels) -> np.ndarray:
    """All combinations, with one row for each factor."""
    return np.array(list(itertools.product(*levels))).T


def _log_normal(spread, size, generator) -> np.ndarray:
    """Factors whose mean is 1."""
    return np.exp(spread * generator.standard_normal(size) - spread**2 / 2)


def boosting_search(seed: int) -> Case:
    """A random search over boosted trees: AUC, which is noisier where they overfit, and log fitting time."""
    generator = np.random.default_rng([seed, 101])
    size = generator.integers(30, 251)
    rate = 10 ** generator.uniform(-2.3, -0.4, size)
    trees = generator.choice([100, 200, 400, 800], size)
    depth = generator.integers(2, 11, size)
    subsample = generator.uniform(0.5, 1, size)
    capacity = np.log(rate * trees * depth / generator.uniform(40, 200))
    underfit = generator.uniform(0.002, 0.006) * np.minimum(capacity, 0) ** 2
    overfit = generator.uniform(0.002, 0.006) * np.maximum(capacity, 0) ** 1.5 * subsample
    shallow = generator.uniform(0.005, 0.04) * np.exp(-(depth - 2) / 1.5)
    coarse = generator.uniform(0.005, 0.03) * rate / subsample
    auc = generator.uniform(0.78, 0.93) - underfit - overfit - shallow - coarse
    auc += generator.normal(0, 0.0007, size)
    time = np.log2(0.01 * trees * depth**1.3 * subsample + generator.uniform(0.5, 3))
    epsilon = generator.choice([0.002, 0.003, 0.005])
    scatter = epsilon * generator.uniform(0.5, 1.8) * (1 + overfit / (overfit + 0.01))
    jitter = generator.uniform(0.03, 0.15)

    def draw(arms):
        return generator.normal(auc[arms], scatter[arms]), -generator.normal(time[arms], jitter)

    X = pd.DataFrame({"rate": rate, "trees": trees, "depth": depth, "subsample": subsample})
    return _case(X, [auc, -time], [epsilon, 0.25], draw, generator)


def compiler_flags(seed: int) -> Case:
    """Flags on or off: run time, which a busy machine only ever lengthens, and the binary's exact size."""
    generator = np.random.default_rng([seed, 103])
    count = generator.integers(4, 9)
    flags = _grid(*[(0, 1)] * count).T
    size = len(flags)
    gains = generator.laplace(0.015, 0.025, count) * (generator.random(count) < 0.75)
    pairs = np.triu(generator.normal(0, 0.02, (count, count)) * (generator.random((count, count)) < 0.25), 1)
    layout = generator.normal(0, generator.uniform(0.002, 0.01), size)
    quiet = 100 * np.exp(-flags @ gains - (flags @ pairs * flags).sum(1) + layout)
    growth = generator.uniform(0, 2, count) * gains + generator.normal(0, 0.03, count)
    kilobytes = 4 * np.ceil(200 * np.exp(flags @ growth))
    jitter = generator.uniform(0.004, 0.015)
    busy = generator.uniform(0.1, 0.3)
    delay = generator.uniform(0.015, 0.045)

    def draw(arms):
        slowed = (generator.random(len(arms)) < busy) * generator.exponential(delay, len(arms))
        return -quiet[arms] * (generator.normal(1, jitter, len(arms)) + slowed), -kilobytes[arms]

    epsilon = [generator.choice([0.01, 0.02]) * np.median(quiet), 20]
    return _case(flags, [-quiet * (1 + busy * delay), -kilobytes], epsilon, draw, generator)


def shop_revenue(seed: int) -> Case:
    """Variants of a shop page: revenue per visitor in a batch, in which a few buyers spend uneven sums."""
    generator = np.random.default_rng([seed, 107])
    size = generator.integers(4, 17)
    conversion = generator.uniform(0.015, 0.06)
    basket = generator.uniform(25, 120)
    discount = generator.choice([0, 0, 0.05, 0.1], size)
    appeal = generator.uniform(0.02, 0.08) * generator.standard_t(5, size)
    chance = conversion * np.exp(appeal + generator.uniform(0.5, 2) * discount)
    spend = basket * (1 - discount) * np.exp(generator.normal(0, 0.02, size))
    spread = generator.uniform(0.6, 1.2)
    share = generator.choice([0.02, 0.03, 0.05])
    error = share * generator.uniform(2, 3.5)
    visitors = int(np.exp(spread**2) / (conversion * error**2))

    def draw(arms):
        buyers = generator.binomial(visitors, chance[arms])
        baskets = np.array([_log_normal(spread, count, generator).sum() for count in buyers])
        return [spend[arms] * baskets / visitors]

    X = np.arange(size)[:, None]
    return _case(X, [chance * spend], [share * conversion * basket], draw, generator, featured=False)


def server_tuning(seed: int) -> Case:
    """Workers, batch and cache: throughput and log tail latency, which err together, and memory."""
    generator = np.random.default_rng([seed, 109])
    workers, batch, cache = _grid(
        2 ** np.arange(generator.integers(4, 8)),
        4 ** np.arange(generator.integers(2, 5)),
        64 * 4 ** np.arange(generator.integers(2, 5)),
    )
    size = len(workers)
    misses = 1 / (1 + cache / generator.uniform(100, 1000))
    service = generator.uniform(1, 6) + batch * (0.5 + generator.uniform(0.3, 2) * misses)
    contention = generator.uniform(0.01, 0.1) * (workers - 1)
    coherence = generator.uniform(0.0003, 0.004) * workers * (workers - 1)
    crowded = workers > generator.choice([8, 16, 32])
    turn = service * (1 + contention + coherence) * np.where(crowded, generator.uniform(1.05, 1.4), 1)
    throughput = 1000 * workers * batch / turn * _log_normal(0.02, size, generator)
    latency = np.log(turn * (2 + 2 * misses + crowded)) + generator.normal(0, 0.04, size)
    memory = 200 + cache + workers * (generator.uniform(20, 80) + 0.5 * batch)
    spread = generator.uniform(0.02, 0.06) * (1 + 0.5 * crowded)
    tail = generator.uniform(0.04, 0.12) * (1 + crowded)

    def draw(arms):
        speed = _log_normal(spread[arms], len(arms), generator)
        stalls = tail[arms] * (generator.gumbel(size=len(arms)) - np.euler_gamma)
        used = memory[arms] * generator.normal(1, 0.01, len(arms))
        return throughput[arms] * speed, -(latency[arms] + 2 * (1 - speed) + stalls), -used

    X = pd.DataFrame({"workers": workers, "batch": batch, "cache": cache})
    epsilon = [generator.uniform(0.03, 0.05) * throughput.max(), generator.uniform(0.1, 0.2), 128]
    return _case(X, [throughput, -latency, -memory], epsilon, draw, generator)


def enzyme_variants(seed: int) -> Case:
    """Residues at three or four sites: activity, which is lost if the protein unfolds, and melting point."""
    generator = np.random.default_rng([seed, 113])
    sizes = generator.integers(3, 7, generator.integers(3, 5))
    library = _grid(*map(range, sizes)).T
    size = min(len(library), generator.integers(48, 289))
    variants = generator.permutation(library)[:size]
    melting = generator.uniform(48, 60) + generator.normal(0, 0.8, size)
    catalysis = generator.normal(0, generator.uniform(0.05, 0.2), size)
    X = pd.DataFrame()
    for site, count in enumerate(sizes):
        gain = np.r_[0, generator.normal(-0.05, 0.35, count - 1)]
        loss = np.r_[0, generator.gamma(2, 2, count - 1) - 2] + 3 * gain
        catalysis += gain[variants[:, site]]
        melting -= loss[variants[:, site]]
        X[f"site{site}"] = generator.permutation(list("ADEFGIKLMNRSTVWY"))[variants[:, site]]
    activity = np.exp(catalysis) * expit((melting - 42) / 2.5)
    spread = generator.uniform(0.08, 0.2)
    melt_error = generator.uniform(0.3, 1.2)

    def draw(arms):
        signal = activity[arms] * _log_normal(spread, len(arms), generator)
        return generator.normal(signal, 0.02), generator.normal(melting[arms], melt_error)

    epsilon = [generator.uniform(0.06, 0.1) * activity.max(), generator.choice([1.0, 2.0])]
    return _case(X, [activity, melting], epsilon, draw, generator)


def colony_counts(seed: int) -> Case:
    """Electroporation buffers, voltages and amounts of DNA: overdispersed counts of colonies on a plate."""
    generator = np.random.default_rng([seed, 127])
    buffers = generator.integers(2, 6)
    steps = generator.integers(4, 9)
    doses = generator.integers(2, 5)
    buffer, step, dose = _grid(range(buffers), range(steps), range(doses))
    voltage = 1 + 1.5 * step / step.max()
    dna = 10 * 3**dose
    field = voltage * np.exp(generator.normal(0, 0.12, buffers))[buffer]
    opened = expit((field - generator.uniform(1.3, 1.8)) / generator.uniform(0.1, 0.25))
    alive = expit((generator.uniform(1.9, 2.5) - field) / generator.uniform(0.1, 0.3))
    uptake = dna / (dna + generator.uniform(10, 100))
    colonies = opened * alive * uptake * np.exp(generator.normal(0, 0.3, buffers))[buffer]
    colonies *= _log_normal(0.06, len(colonies), generator)
    colonies *= generator.uniform(40, 300) / colonies.max()
    shape = generator.uniform(10, 40)

    def draw(arms):
        return [generator.negative_binomial(shape, shape / (shape + colonies[arms]))]

    X = pd.DataFrame({"buffer": [f"B{k}" for k in buffer], "voltage": voltage, "dna": dna})
    return _case(X, [colonies], [generator.uniform(0.09, 0.14) * colonies.max()], draw, generator)


def compound_screen(seed: int) -> Case:
    """Series of analogues, most of them weak: percent inhibition and cell viability, with heavy tails."""
    generator = np.random.default_rng([seed, 131])
    size = generator.integers(40, 321)
    count = generator.integers(4, 13)
    series = generator.choice(count, size, p=generator.dirichlet(np.full(count, 3)))
    logp = generator.normal(3, 0.7, count)[series] + generator.normal(0, 0.8, size)
    weight = 370 + 25 * (logp - 3) + generator.normal(0, 45, size)
    potency = generator.normal(-0.9, 0.6, count)[series] + 0.2 * (logp - 3)
    potency += generator.normal(0, generator.uniform(0.3, 0.6), size)
    toxicity = generator.normal(-2.5, 0.8, count)[series] + 0.6 * (logp - 3) + 0.5 * potency
    toxicity += generator.normal(0, 0.6, size)
    inhibition = 100 / (1 + 10**-potency)
    viability = 100 * expit(-toxicity)
    scale = generator.uniform(3, 8) * (1.2 - 0.6 * inhibition / 100)
    spread = generator.uniform(0.03, 0.08)
    freedom = generator.uniform(4, 8)

    def draw(arms):
        errors = generator.standard_t(freedom, (2, len(arms)))
        return inhibition[arms] + scale[arms] * errors[0], viability[arms] * (1 + spread * errors[1])

    X = pd.DataFrame({"series": [f"S{k}" for k in series], "logp": logp, "weight": weight})
    featured = bool(generator.random() < 0.7)
    return _case(X, [inhibition, viability], [5.0, generator.choice([5.0, 10.0])], draw, generator, featured)


def retrieval_pipelines(seed: int) -> Case:
    """Models and numbers of passages, on the same blocks of ten questions: a judge's grade and cost."""
    generator = np.random.default_rng([seed, 137])
    models = generator.integers(2, 5)
    blocks = int(generator.integers(50, 201))
    count = 10 * blocks
    model, passages = _grid(range(models), [1, 3, 5, 10, 20][: generator.integers(2, 6)])
    size = len(model)
    skill = np.sort(generator.normal(1.5, 0.6, models))
    distraction = generator.uniform(0, 0.04, models)
    ability = skill[model] - distraction[model] * passages + generator.normal(0, 0.08, size)
    rank = np.floor(1 + generator.pareto(generator.uniform(0.8, 1.5), count))
    missed = rank > passages[:, None]
    ease = generator.normal(0, 1.3, count) + generator.normal(0, 0.8, (models, count))[model]
    quality = ability[:, None] + ease - generator.uniform(1.5, 3) * missed
    grades = np.round(4 * expit(quality + generator.normal(0, 0.6, (size, count)))) / 4
    price = np.sort(np.exp(generator.normal(0, 0.7, models)))
    prompt = 200 + 150 * passages[:, None] * _log_normal(0.2, count, generator)
    reply = 150 * _log_normal(0.5, count, generator) * _log_normal(0.3, (size, count), generator)
    cost = price[model, None] * (prompt + 4 * reply) / 1000
    grades = grades.reshape(size, blocks, 10).mean(2)
    cost = cost.reshape(size, blocks, 10).mean(2)

    def draw(arms):
        block = generator.integers(blocks, size=len(arms))
        return grades[arms, block], -cost[arms, block]

    X = pd.DataFrame({"model": [f"M{k}" for k in model], "passages": passages})
    epsilon = [generator.choice([0.04, 0.05]), 0.05 * cost.mean(1).max()]
    case = _case(X, [grades.mean(1), -cost.mean(1)], epsilon, draw, generator)
    case.examples = np.stack([grades, -cost], axis=2)
    case.settings["max_replicates"] = blocks
    return case


FAMILIES = (
    boosting_search,
    compiler_flags,
    shop_revenue,
    server_tuning,
    enzyme_variants,
    colony_counts,
    compound_screen,
    retrieval_pipelines,
)
