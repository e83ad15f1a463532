"""One run of a VOPy algorithm at the paper's settings. It runs in VOPy's environment, and prints JSON."""

import json
import sys
import time

from vopy.algorithms import VOGP, EpsilonPAL, PaVeBa, PaVeBaGP
from vopy.datasets import get_dataset_instance
from vopy.order import ConeTheta2DOrder
from vopy.utils import set_seed

seed, name, table, degrees, cap = json.loads(sys.argv[1])
set_seed(seed)
dataset, start = {"DB": "DiscBrake"}.get(table, table), time.process_time()
problem = 0.1, 0.05, dataset, ConeTheta2DOrder(degrees), 0.01
algorithm = {
    "PaVeBa": lambda: PaVeBa(*problem, conf_contraction=16 / 2**0.5),
    "PaVeBaIH": lambda: PaVeBaGP(*problem, conf_contraction=64, type="IH"),
    "PaVeBaDE": lambda: PaVeBaGP(*problem, conf_contraction=64, type="DE"),
    "VOGP": lambda: VOGP(*problem),
    "ε-PAL": lambda: EpsilonPAL(*problem[:3], 0.01),
}[name]()
done = False
while not done and time.process_time() - start < cap:
    done = algorithm.run_one_step()
found = {
    "seconds": time.process_time() - start,
    "finished": bool(done),
    "evaluations": int(algorithm.sample_count),
    "answer": [int(arm) for arm in algorithm.P],
    "values": get_dataset_instance(dataset).out_data.tolist(),
}
print(json.dumps(found))
