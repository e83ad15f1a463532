import numpy as np

from botorch_vecopt import Cone, Study, score
from tests.helpers import run


def test_no_reaction_is_proposed_twice(read):
    table = read("tables/edbo_yield_cost")
    study = Study(table.iloc[:, :5], ["yield", "-cost"], noise_std=0, max_evaluations=75, seed=0)
    asked = []
    while not study.done:
        asked += (arms := study.ask(3)).tolist()
        study.tell(arms, table.iloc[arms])
    assert len(asked) == len(set(asked)) == 75


def translation(table, bound):
    epsilon, objectives = {"dev_bleu": 0.5, "dev_gpu_time": 15}, ["dev_bleu", "-dev_gpu_time"]
    study = Study(
        table.iloc[:, :6], objectives, epsilon, constraints=[f"dev_gpu_time <= {bound}"], noise_std=0, seed=0
    )
    run(study, lambda arms: table.iloc[arms], 16)
    return study.result(), epsilon, objectives


def test_translation_models_within_a_time_bound(read):
    table = read("tables/nmt_sw_en")
    result, epsilon, objectives = translation(table, 500)
    assert result.certified and table["dev_gpu_time"][result.pareto].max() <= 515
    judged = table[(table["dev_gpu_time"] <= 500) | table.index.isin(result.pareto)]
    assert score(judged, judged.index.get_indexer(result.pareto), epsilon, objectives=objectives).cover


def test_translation_models_with_a_bound_that_nothing_meets(read):
    result = translation(read("tables/nmt_sw_en"), 1)[0]
    assert result.certified and not len(result.pareto) and "no arm is feasible" in result.reason


def test_learned_noise_agrees_with_real_replicates(read):
    table = read("tables/suzuki_i")
    designs = table.groupby(list(table.columns[:4]), sort=False)
    study = Study(designs.head(1).iloc[:, :4], ["yield", "turnover"], seed=0)
    study.tell(designs.ngroup(), table)
    repeats = designs.size() - 1
    pooled = designs[["yield", "turnover"]].var().mul(repeats, axis=0).sum() / repeats.sum()
    learned = study._engine.run.posterior(refit=True).evidence().single[-1]
    np.testing.assert_allclose(np.log(np.sqrt(learned / pooled)), 0, atol=np.log(1.6))


def test_a_lab_campaign_on_a_rough_table_returns_the_optima_that_it_measured(read):
    table, names = read("tables/dye_lasers"), ["peak_score", "-spectral_overlap", "fluo_rate"]
    rates = {("peak_score", "spectral_overlap"): (0.1, 1), ("peak_score", "fluo_rate"): (0.2, 2)}
    epsilon, cone = [0.03, 0.01, 0.02], Cone.from_tradeoffs(rates)
    study = Study(table.iloc[:, :3], names, epsilon, cone, noise_std=0, max_evaluations=96, seed=0)
    measured = np.unique(run(study, lambda arms: table.iloc[arms], 12))
    result = study.result()
    front = measured[result.cone.pareto_mask(table.iloc[measured, 3:].to_numpy() * [1, -1, 1]).numpy()]
    ours, theirs = (score(table, arms, epsilon, cone, objectives=names).f1 for arms in (result.pareto, front))
    assert len(result.pareto) and ours >= theirs - 0.1
