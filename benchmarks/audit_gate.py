"""How often `audit --baseline` fails a model that is as good as its baseline, with accuracy and six checks together.

python -m benchmarks.audit_gate

Each input has its own chance of being wrong, and of flipping under each check. Both models draw from those chances.
"""

import argparse
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.measuring import print_header, print_row
from explainers import AuditSummary
from explainers.audit.records import Trial
from explainers.text.checks.settings import BUILT_IN
from explainers.text.records import AuditedText

RUNS = 1000
_RIGHT = AuditedText(id="0", text="", label="a", prediction="a", probabilities={"a": 1, "b": 0}, status="not_found")


@cache
def record(is_wrong: bool, *flips: bool) -> AuditedText:
    checks = {name: (Trial("", 0, "a", flip),) for name, flip in zip(BUILT_IN, flips, strict=True)}
    return replace(_RIGHT, prediction="b" if is_wrong else "a", checks=dict(checks))


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    random = np.random.default_rng(0)
    print_header(["Inputs", f"Failed, of {RUNS:,} runs"])
    for inputs in (30, 300):
        failed = 0
        for _ in range(RUNS):
            chances = random.beta(0.5, 2, (inputs, 1 + len(BUILT_IN)))
            old, new = ([record(*row) for row in (random.random(chances.shape) < chances).tolist()] for _ in range(2))
            failed += bool(AuditSummary(new, baseline=old).failures())
        print_row([inputs, failed])


if __name__ == "__main__":
    main()
