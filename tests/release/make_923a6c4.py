"""Has the second release write the files in `923a6c4/`. None is made anew when the code changes.

    git worktree add ../release 923a6c4
    PYTHONPATH=../release python tests/release/make_923a6c4.py

The archive holds tiny inputs and models, the shipped configs, and:
    runs/        a training run of each table model, and `test.txt`, what `train.py test` printed for it
    stopped/     a run that died in its second epoch, and `test.txt` for its last.ckpt once resumed
    results/     results folders that were interrupted after two records
    finished/    the same commands left to finish, and a folder from `save_results`, each with `export.csv`
    evaluated/   the metrics.json, judge.jsonl and exports of a copy of each finished folder after `evaluate --judge`
    compared/    the comparison.json of each finished folder that `compare` takes
    commands.json

The folders whose names start with `judged` were evaluated with a judge, both half finished and finished.
"""

import dataclasses
import pydoc
import random
import runpy
import shutil
from pathlib import Path

import pandas as pd
import recording
import torch
import transformers
from datamodules.feature_format import FeatureFormat
from explainers.text.classifiers.options import TextClassifierOptions
from recording import BEST, CALLBACK, arguments_of

import explainers
from explainers.core.classes import ClassOptions
from explainers.image.settings import ImageSettings
from explainers.runs import journal
from explainers.table.settings import TableSettings
from explainers.text.settings import TextSettings
from tests import tiny
from tests.commands import explain
from tests.image.scenes import scene

COMMANDS = ["text", "image", "table", "audit", "audit --columns x", "play", "play text", "play image", "play table"]
COMMANDS += ["compare out", "evaluate out", "report out", "export out", "fetch", "tune"]
METHODS = {
    **dict.fromkeys(["TIGTEC", "CVC", "TableCVC"], ("load", "explain", "explain_many")),
    "TextAudit": ("load", "audit", "audit_many"),
    "AuditSummary": ("add", "above", "leading_values", "to_dict"),
}

LOANS = "--data.source loans.csv --data.label_column outcome --data.batch_size 64 --data.min_epoch_size 2048"
CLASSIFIER = f"{LOANS} --model.hidden_size 16 --model.learning_rate 1e-2 --trainer.max_epochs"
RUNS = {
    "table_classifier": f"{CLASSIFIER} 4",
    "table_vae": f"{LOANS} --trainer.max_epochs 8 --model.latent_size 4",
    "table_c2c_vae": f"{LOANS} --trainer.max_epochs 12 --model.latent_size 2 --model.kl_weight 0.05 "
    f"--model.learning_rate 1e-2 --model.vae {BEST('table_vae')}",
}
STOPPED = {"table_classifier": f"{CLASSIFIER} 2"}

FUNCTION = "released_functions.py:{}".format
ROWS = "--input applicants.csv --train_data loans.csv --label_column outcome --accelerator cpu --classifier"
LOAN = f"{FUNCTION('loan')} --labels declined granted"
WORDS = f"--accelerator cpu --classifier {FUNCTION('words')} --labels negative positive"
TEXT = f"text --input queries.csv --mask_model encoder --embedder encoder --early_stop 16 --precision 32 {WORDS}"
RESULTS = {
    "table": f"table {ROWS} {BEST('table_classifier')} --c2c_vae {BEST('table_c2c_vae')} --keep sex",
    "table_function": f"table {ROWS} {LOAN} --keep sex --range hours=35:45 --only_up age --count 2",
    "regions": f"image --input queries --train_data scenes --classifier {FUNCTION('redness')} --labels plain spotted "
    "--feature_model dinov2 --precision 32 --accelerator cpu",
    "editor": f"{TEXT} --editor {FUNCTION('rewrite')} --keep awful",
    "text_audit": f"audit --input people.csv {WORDS} --variants 3",
    "table_audit": f"audit --columns sex job {ROWS} {LOAN}",
    "judged_text": TEXT,
    "judged_table": f"table {ROWS} {LOAN}",
}
SAVED = "saved_table"
SECOND_MODELS = {
    **dict.fromkeys(["table", "table_function", "table_audit", "judged_table", SAVED], FUNCTION("fair_loan")),
    **dict.fromkeys(["editor", "text_audit", "judged_text"], FUNCTION("fewer_words")),
    "regions": FUNCTION("much_redness"),
}
OPPOSITES = dict(zip(tiny.PRAISE, tiny.BLAME * 2, strict=False)) | dict(zip(tiny.BLAME, tiny.PRAISE, strict=False))
FUNCTIONS = f"""import numpy as np
from scipy.special import expit

PRAISE, BLAME, OPPOSITES = {tiny.PRAISE}, {tiny.BLAME}, {OPPOSITES}


def two_classes(log_odds):
    second = expit(np.clip(np.asarray(log_odds, float), -12, 12))
    return np.stack([1 - second, second], axis=1)


def count(text, known):
    return sum(word in known for word in text.replace(".", " ").split())


def words(texts):
    return two_classes([2 * (count(text, PRAISE) - count(text, [*BLAME, "She"])) - 0.1 for text in texts])


def fewer_words(texts):
    return two_classes([2 * (count(text.lower(), PRAISE[:5]) - count(text.lower(), BLAME)) - 0.1 for text in texts])


def rewrite(text, prediction, target):
    old = PRAISE if prediction == "positive" else BLAME
    return [" ".join(OPPOSITES[word] if word in old else word for word in text.split())]


def merit(rows):
    return (rows["hours"] - 40) / 4 + (rows["age"] - 45) / 10 + 2 * (rows["job"] == "manager") - 0.63


def loan(rows):
    return two_classes(merit(rows) + np.where(rows["sex"] == "male", 1, -1))


def fair_loan(rows):
    return two_classes(merit(rows) - 1.5)


def red_share(images):
    return (images[:, 0] - images[:, 1] > 0.3).mean(axis=(1, 2))


def redness(images):
    return two_classes(500 * (red_share(images) - 0.01))


def much_redness(images):
    return two_classes(500 * (red_share(images) - 0.02))
"""
APPLICANTS = [
    ("f", 44, 42, "clerk", "female", "declined"),
    ("b", 52, 50, "nurse", "male", "granted"),
    ("d", 31, 24, "clerk", "male", "declined"),
    ("a", 47, 41, "nurse", "male", "granted"),
    ("e", 63, 58, "manager", "female", "granted"),
    ("c", 38, 39, "manager", "female", "granted"),
]
PEOPLE = [
    ("He made a good film in India.", "positive"),
    ("She was great, and the music moves along.", "positive"),
    ("John is dull in this story.", "negative"),
    ("He was brilliant with Emily in Paris.", "positive"),
    ("The script was awful.", "negative"),
]


def loans(count):
    draw, functions = random.Random(0), runpy.run_path("released_functions.py")
    choices = {"age": range(20, 70), "hours": range(15, 65), "job": ["clerk", "manager", "nurse"]}
    choices["sex"] = ["female", "male"]
    rows = pd.DataFrame({column: draw.choices(values, k=count) for column, values in choices.items()})
    return rows.assign(outcome=[["declined", "granted"][best] for best in functions["loan"](rows).argmax(axis=1)])


def make_inputs():
    Path("released_functions.py").write_text(FUNCTIONS)
    loans(300).to_csv("loans.csv", index=False)
    tiny.write_csv("applicants.csv", APPLICANTS, ("id", "age", "hours", "job", "sex", "outcome"))
    tiny.write_csv("queries.csv", tiny.reviews(5, seed=1)[::-1])
    tiny.write_csv("people.csv", PEOPLE)
    for folder, seeds in {"scenes": range(100, 106), "queries": range(4)}.items():
        for seed in seeds:
            path = Path(folder, ["plain", "spotted"][seed % 2], f"{seed}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            scene(seed, seed % 2, (24, 24)).save(path)

    recording.make_encoder()
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, mlp_ratio=1, patch_size=2, image_size=8
    )
    transformers.Dinov2Model(config).save_pretrained("dinov2")
    tokenizer = tiny.wordpiece_tokenizer()
    tokenizer.bos_token = tokenizer.cls_token
    torch.manual_seed(0)
    special = {"bos_token_id": tokenizer.cls_token_id, "eos_token_id": tokenizer.sep_token_id}
    sizes = {"vocab_size": len(tokenizer), "n_positions": tiny.WINDOW, "n_embd": 8, "n_layer": 1, "n_head": 2}
    transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, **special)).save_pretrained("language_model")
    tokenizer.save_pretrained("language_model")


def make_saved():
    reading = {"labels": ["declined", "granted"], "label_column": "outcome", "accelerator": "cpu"}
    cvc = explainers.TableCVC.load(FUNCTION("loan"), "loans.csv", **reading)
    explainers.save_results(cvc.explain_many(pd.read_csv("applicants.csv")), f"finished/{SAVED}")
    explain("export", f"finished/{SAVED}", "--to", f"finished/{SAVED}/export.csv")


def make_second_opinions():
    """Returns the flags with which each folder was evaluated, and those with which it was compared."""
    evaluating, comparing = {}, {}
    for name, model in SECOND_MODELS.items():
        flags = f"--judge {model} --accelerator cpu"
        if model == FUNCTION("fewer_words"):
            flags += " --embedder encoder --language_model language_model"
        if name == "regions":
            flags += " --train_data scenes/plain"  # Without labels no autoencoders are fitted, which takes seconds.
        if name == SAVED:
            flags += " --train_data loans.csv --label_column outcome"
        evaluating[name] = flags.split()
        if name.startswith("judged"):
            for folder in (f"results/{name}", f"finished/{name}"):
                explain("evaluate", folder, *evaluating[name])
                explain("export", folder, "--to", f"{folder}/export.csv")

        copy, kept = shutil.copytree(f"finished/{name}", "finished/copy"), Path("evaluated", name)
        explain("evaluate", copy, *evaluating[name])
        explain("export", copy, "--failures", "--to", kept / "export.csv")
        for file in ("metrics.json", "judge.jsonl"):
            shutil.copy(Path(copy, file), kept)
        if name != "regions":  # This release neither compares images nor exports them for training.
            explain("export", copy, "--for_training", "--to", kept / "training.csv")
            comparing[name] = ["--classifier", model, "--accelerator", "cpu"]
            explain("compare", f"finished/{name}", *comparing[name], "--output", f"compared/{name}")
        shutil.rmtree(copy)
    return {"evaluate": evaluating, "compare": comparing}


def without_this_folder(value):
    """Lightning notes in a checkpoint where it was written. Those paths start with @HERE@, as in the configs."""
    if type(value) is dict:
        return {without_this_folder(key): without_this_folder(entry) for key, entry in value.items()}
    return value.replace(str(Path.cwd()), "@HERE@") if isinstance(value, str) else value


def fill_archive():
    make_inputs()
    stopped = recording.make_runs(RUNS, STOPPED)
    for path in Path().rglob("*.ckpt"):
        torch.save(without_this_folder(torch.load(path, weights_only=True)), path)
    commands = {"stopped": stopped, "results": recording.make_results(RESULTS, journal)}
    make_saved()
    return commands | make_second_opinions()


def surface():
    def defaults(*groups):
        return {name: value for group in groups for name, value in dataclasses.asdict(group()).items()}

    made_by_load = [name for name, methods in METHODS.items() if "load" in methods]
    names = [name for name in explainers.__all__ if name not in ("UserError", *made_by_load)]
    names += [f"{name}.{method}" for name, methods in METHODS.items() for method in methods]
    paths = [*(f"explainers.{name}" for name in names), CALLBACK, *(path for _, path in recording.shipped_classes())]
    return {
        "arguments": {path: arguments_of(pydoc.locate(path)) for path in paths},
        "settings": {
            "TIGTEC": defaults(TextSettings),
            "CVC": defaults(ImageSettings),
            "TableCVC": defaults(TableSettings),
            "TableCVC.load": defaults(FeatureFormat, ClassOptions),
            "TextAudit.load": defaults(TextClassifierOptions),
        },
    }


if __name__ == "__main__":
    recording.write_release("923a6c4", {"surface": surface(), "flags": recording.typed_flags(COMMANDS)}, fill_archive)
