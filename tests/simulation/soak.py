"""Plays many histories on every core, and says what was in them. `make soak HISTORIES=10000 SEED=1` runs it."""

import argparse
import os
import sys
import time
import traceback
from collections import Counter
from itertools import groupby
from multiprocessing import Pool

from simulation.machine import counts, simulate

BATCH = 250  # histories from one seed. Each batch has the next


def play(batch):
    """A batch's counts, and its failure if it has one."""
    batch_seed, histories = batch
    counts.clear()
    try:
        simulate(histories, batch_seed)
    except Exception:
        again = f"make soak HISTORIES={histories} SEED={batch_seed}"
        return counts, f"{traceback.format_exc()}\nTo see it again, run those lines, or: {again}"
    return counts, None


def report(total):
    for heading, keys in groupby(sorted(total), key=lambda key: key[0]):
        print(f"\n{heading}")
        for key in keys:
            print(f"{total[key]:>12,}  {key[1]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("histories", type=int)
    parser.add_argument("seed", type=int)
    options = parser.parse_args()
    sizes = [min(BATCH, options.histories - done) for done in range(0, options.histories, BATCH)]
    total, started, processes = Counter(), time.monotonic(), min(os.cpu_count(), len(sizes))
    with Pool(processes) as pool:
        for counted, failure in pool.imap_unordered(play, enumerate(sizes, options.seed)):
            if failure:
                sys.exit(failure)
            total += counted
            print(f"{total['total', 'histories']:,} histories", file=sys.stderr)
    report(total)
    print(f"\nNo fault from seed {options.seed}, in {time.monotonic() - started:.0f} s on {processes} process(es).")


if __name__ == "__main__":
    main()
