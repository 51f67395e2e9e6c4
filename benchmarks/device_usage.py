"""What a photograph and an editor's token ask of the simulated GPU, in this checkout and in another.

python -m benchmarks.device_usage ../before --classifier runs/apple/checkpoints/best.ckpt --photos apple_leaves/

The simulated GPU computes on the CPU, so this counts waits and uploads, and says nothing of a real GPU's speed.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import transformers

from benchmarks.measuring import print_header, print_row
from explainers import CVC, TIGTEC

HERE = Path(__file__).parent.parent
EDITOR = "HuggingFaceTB/SmolLM2-360M-Instruct"
SUBJECTS = ["film", "story", "acting", "music"]
VERDICTS = ["wonderful from start to finish", "dull and far too long", "clever and very moving", "a complete mess"]


def photographs(gpu: Any, flags: argparse.Namespace, batch_size: int) -> list[float]:
    """The waits, the uploads and the milliseconds of work that stays on the CPU, for each photograph."""
    paths = sorted(path for path in Path(flags.photos, "test").rglob("*") if path.is_file())
    first, *others = paths[:: len(paths) // (flags.count + 1)][: flags.count + 1]
    regions = CVC.load(flags.classifier, train_data=flags.photos, precision=32, batch_size=batch_size)
    regions.explain(first)  # The first call sets up torch's kernels.
    usage, started = gpu.measure(), time.process_time()
    list(regions.explain_many(others))
    on_cpu = time.process_time() - started - usage.simulated_seconds
    return [total / len(others) for total in (usage.waits.total(), usage.uploads.total(), 1000 * on_cpu)]


def tokens(gpu: Any) -> list[float]:
    """The waits and the uploads for each step of decoding 48 rows, those of steering by the classifier included."""
    generate, totals = transformers.GenerationMixin.generate, [0, 0, 0]

    def counted(model: Any, **options: Any) -> Any:
        usage, output = gpu.measure(), generate(model, **options)
        steps = output.sequences.shape[1] - options["input_ids"].shape[1]
        totals[:] = map(sum, zip(totals, (usage.waits.total(), usage.uploads.total(), steps), strict=True))
        return output

    transformers.GenerationMixin.generate = counted
    texts = [f"I thought that the {subject} was {verdict}." for subject in SUBJECTS for verdict in VERDICTS]
    list(TIGTEC.load(editor=EDITOR, editor_tries=1, precision=32).explain_many(texts))
    return [totals[0] / totals[2], totals[1] / totals[2]]


def measure(flags: argparse.Namespace) -> dict[str, list[float]]:
    with runpy.run_path(str(HERE / "tests" / "simulated_gpu.py"))["simulated_gpu"]() as gpu:
        return {
            "A photograph alone": photographs(gpu, flags, 1),
            f"A photograph, in a batch of {flags.count}": photographs(gpu, flags, flags.count),
            "An editor's token": tokens(gpu),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path, help="The other checkout, as `git worktree add` makes it.")
    parser.add_argument("--classifier", required=True)
    parser.add_argument("--photos", required=True, help="A folder with train/ and test/.")
    parser.add_argument("--count", type=int, default=4, help="The number of photographs.")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.measure:
        print(json.dumps(measure(flags)))
        return
    print_header(["Checkout", "Work", "Waits", "Uploads", "Milliseconds that stay on the CPU"])
    for name, checkout in (("other", flags.other), ("this", HERE)):
        environment = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
        # Otherwise, giving the simulated device's memory back to the system would count as work on the CPU.
        environment |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**36)}
        command = [sys.executable, __file__, *sys.argv[1:], "--measure"]
        printed = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
        for work, figures in json.loads(printed.splitlines()[-1]).items():
            print_row([name, work, *(f"{figure:.1f}" for figure in figures)])


if __name__ == "__main__":
    main()
