"""Faults at seeded random moments of searches on PostgreSQL, S3 and three Ray nodes, or an embedded Ray.

Usage: python -m benchmarks.faults [--faults N] [--seed N]

Each study trains groups of trials. It must end with the results of an unbroken one, up to rounding, and leave no
process. If not, the run fails.
"""

import argparse
import os
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.faults import BUDGET, EPOCHS, KINDS, Rig
from tests.services import ROOT, S3, Postgres, RayCluster


def draw(generator, embedded):
    """Each kind once. A moment is a count of epochs spent and a delay, which may fall in a driver's start or end."""
    kinds = [kind for kind in KINDS if not (embedded and kind == "remove_node")]
    generator.shuffle(kinds)
    moments = sorted(max(0, generator.randrange(-10, BUDGET * EPOCHS)) for _ in kinds)
    return [
        (kind, epochs, generator.uniform(0, 1 if epochs else 8)) for kind, epochs in zip(kinds, moments, strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    generator, landed, studies = random.Random(args.seed), Counter(), 0
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres, S3() as s3:
        os.environ |= postgres.environment | s3.environment | {"PYTHONPATH": str(ROOT)}
        with RayCluster() as cluster:
            rig = Rig(Path(folder), postgres, s3, cluster)
            while landed.total() < args.faults:
                embedded, started = studies % 3 == 2, time.perf_counter()
                rig.run(draw(generator, embedded), embedded)
                landed, studies = landed + Counter(rig.landed), studies + 1
                where = "embedded" if embedded else "cluster"
                print(f"{where}, {time.perf_counter() - started:.0f} s: {', '.join(rig.landed)}", flush=True)
    print(f"{studies} studies ended as an unbroken one after {landed.total()} faults: {dict(landed)}")


if __name__ == "__main__":
    main()
