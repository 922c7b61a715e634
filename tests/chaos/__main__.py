"""Runs seeds one after another. `make chaos` builds the binary and calls this."""

import argparse
import math
import sys
from pathlib import Path

from stack.cachetail import BINARY

from .readers import READERS
from .trial import StaleKeysError, run_trial, say


def main() -> str | None:
    parser = argparse.ArgumentParser("chaos", description=__doc__)
    parser.add_argument("--seed", type=int, required=True, help="the first")
    parser.add_argument("--seeds", type=int, required=True)
    parser.add_argument("--faults", type=int, required=True, help="of all the seeds together")
    parser.add_argument("--readers", nargs="+", choices=READERS, required=True)
    parser.add_argument("--mutant", type=Path, help="a binary that must leave stale keys")
    options = parser.parse_args()
    if options.seeds < 1 or options.faults < 1:
        parser.error("--seeds and --faults must be positive")

    must_fail = options.mutant or "unleased" in options.readers
    faults = math.ceil(options.faults / options.seeds)
    for seed in range(options.seed, options.seed + options.seeds):
        try:
            run_trial(seed, faults, options.readers, (options.mutant or BINARY).resolve())
        except StaleKeysError as found:
            if not must_fail:
                return f"{found}\nTo repeat: make chaos SEED={seed} SEEDS=1 FAULTS={faults}"
            say(f"as expected, {found}")
            return None
    if must_fail:
        return "no stale key was left, so these runs could not have found such a fault"
    say(f"passed {faults * options.seeds} faults over {options.seeds} seeds")
    return None


sys.exit(main())
