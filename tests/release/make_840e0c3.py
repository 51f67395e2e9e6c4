"""Has the first release write the files in `840e0c3/`. None is made anew when the code changes.

    git worktree add ../release 840e0c3
    PYTHONPATH=../release python tests/release/make_840e0c3.py

The archive holds tiny inputs, the shipped configs, and:
    runs/        a training run of each kind, and `test.txt`, what `train.py test` printed for it
    stopped/     two runs that died in their second epoch, and `test.txt` for their last.ckpt once resumed
    results/     results folders that were interrupted after two records
    finished/    the same commands left to finish, with `export.csv`
    commands.json
"""

import dataclasses
import pydoc
import re
from pathlib import Path

import recording
from datamodules.image_source import ImageSource
from recording import BEST, CALLBACK, arguments_of, printed

import explainers
from explainers.commands import journal
from explainers.commands.main import SUBCOMMANDS
from explainers.image.settings import ImageSettings
from explainers.text.settings import TextSettings
from tests import tiny
from tests.commands import explain, train

COMMANDS = ["text", "image", "evaluate out", "report out", "export out", "fetch", "tune"]
TEXTS = "--data.source reviews.csv --model.pretrained encoder --model.learning_rate 1e-2 --trainer.max_epochs"
IMAGES = "--data.source photos --data.batch_size 16 --data.min_epoch_size"
RUNS = {
    "text_classifier": f"{TEXTS} 10",
    "mask_lm": f"{TEXTS} 2",
    "conditional_mask_lm": f"{TEXTS} 2",
    "image_classifier": f"{IMAGES} 512 --trainer.max_epochs 3",
    "vae": f"{IMAGES} 4096 --trainer.max_epochs 4 --model.latent_size 4 --model.kl_weight 0.2",
    "c2c_vae": f"{IMAGES} 4096 --trainer.max_epochs 2 --model.latent_size 2 --model.vae {BEST('vae')}",
    "gan": f"{IMAGES} 128 --trainer.max_epochs 1 --model.latent_size 2",
}
STOPPED = {"text_classifier": f"{TEXTS} 6", "image_classifier": f"{IMAGES} 256 --trainer.max_epochs 2"}
TEXT = "text --input queries.csv --embedder encoder --early_stop 16 --precision 32 --accelerator cpu --classifier"
IMAGE = "image --input photos --sample 4 --accelerator cpu --classifier"
RESULTS = {
    "text": f"{TEXT} {BEST('text_classifier')} --mask_model {BEST('mask_lm')}",
    "specific": f"{TEXT} {BEST('text_classifier')} --mask_model {BEST('conditional_mask_lm')} "
    "--preset specific --trace",
    "text_black_box": f"{TEXT} released_functions.py:words --mask_model encoder --labels negative positive",
    "image": f"{IMAGE} {BEST('image_classifier')} --c2c_vae {BEST('c2c_vae')}",
    "image_black_box": f"{IMAGE} released_functions.py:ink --method nearest --train_data photos",
}
FUNCTIONS = f"""from scipy.special import softmax


def words(texts):
    counts = [[sum(word in kind for word in text.split()) for kind in {tiny.BLAME, tiny.PRAISE}] for text in texts]
    return softmax(counts, axis=1)


def ink(images):
    return softmax(10 * images[:, 0, [4, 4, 7], [1, 4, 6]], axis=1)
"""


def make_inputs():
    recording.make_encoder()
    tiny.write_csv("reviews.csv", tiny.reviews(200))
    tiny.write_csv("queries.csv", tiny.reviews(6, seed=1)[::-1])
    for number, row in enumerate([row for row in ImageSource("digits").read("test").rows if row.label < "3"][:60]):
        Path("photos", row.label).mkdir(parents=True, exist_ok=True)
        row.open().resize((8, 8) if number % 20 else (12, 10)).save(f"photos/{row.label}/{number}.png")
    Path("released_functions.py").write_text(FUNCTIONS)


def fill_archive():
    make_inputs()
    return {"stopped": recording.make_runs(RUNS, STOPPED), "results": recording.make_results(RESULTS, journal)}


def flags_in(command, *arguments):
    """Each flag that heads a line of the help, and each of its choices. The trainer's are Lightning's."""
    lines = re.findall(r"^  (?:-\w[^-]*)?(--(?!trainer\.).*?)(?:  |$)", printed(command, *arguments), re.MULTILINE)
    flags = (flag for line in lines for flag in re.findall(r"--[\w.]+", line))
    choices = (word for line in lines for words in re.findall(r"\{(.*?)\}", line) for word in words.split(","))
    return " ".join(dict.fromkeys([*flags, *choices]))


def surface():
    classes = recording.shipped_classes()
    helps = {f"explain {name} --help": flags_in(explain, name, "--help") for name in SUBCOMMANDS}
    helps |= {f"train {name} --help": flags_in(train, name, "--help") for name in ("fit", "validate", "test")}
    for part, path in classes:
        arguments = ["fit", f"--{part}.help", path.rpartition(".")[2]]
        helps[" ".join(["train", *arguments])] = flags_in(train, *arguments)
    names = [f"explainers.{name}" for name in explainers.__all__ if name != "UserError"]
    names += [f"explainers.{one}.{name}" for one in ("TIGTEC", "CVC") for name in ("load", "explain", "explain_many")]
    names += [CALLBACK, *(path for _, path in classes)]
    made_by_load = ("explainers.TIGTEC", "explainers.CVC")
    return {
        "flags": helps,
        "arguments": {name: arguments_of(pydoc.locate(name)) for name in names if name not in made_by_load},
        "settings": {"TIGTEC": dataclasses.asdict(TextSettings()), "CVC": dataclasses.asdict(ImageSettings())},
    }


if __name__ == "__main__":
    recording.write_release("840e0c3", {"surface": surface(), "flags": recording.typed_flags(COMMANDS)}, fill_archive)
