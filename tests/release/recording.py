"""What the make scripts share. It runs on a release's own code, so it uses only what every release has."""

import contextlib
import inspect
import io
import json
import re
import shutil
import tarfile
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import torch
import transformers
import yaml
from torch.optim.optimizer import register_optimizer_step_pre_hook

from tests import tiny
from tests.commands import ROOT, explain, train

HERE = Path(__file__).parent.absolute()
BEST = "runs/{}/checkpoints/best.ckpt".format
CALLBACK = "explainers.reports.callback.ExplainEachEpoch"
SAMPLE_VALUES = {"--config": "empty.yaml", "-c": "empty.yaml", "--trainer": "empty.yaml", "--seed_everything": "1"}


def printed(command, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        command(*arguments)
    return output.getvalue()


def make_encoder():
    """The folder `encoder` serves as the pretrained encoder, the mask model and the embedder."""
    tokenizer = tiny.wordpiece_tokenizer()
    torch.manual_seed(0)
    config = tiny.config("distilbert", tokenizer, dim=16, hidden_dim=16, n_layers=1)
    transformers.DistilBertForMaskedLM(config).save_pretrained("encoder")
    tokenizer.save_pretrained("encoder")


def keep_sparse(optimizer, *_):
    """Only every 23rd weight of a large layer is used, so that the checkpoints compress."""
    for weights in (one for group in optimizer.param_groups for one in group["params"] if one.numel() > 4000):
        if not optimizer.state:  # Before the first step.
            kept = torch.arange(weights.numel()).view(weights.shape) % 23 == 0
            weights.data.mul_(4).masked_fill_(~kept, 0)
            weights.register_hook(partial(torch.where, kept, other=0))
            if weights.grad is not None:
                weights.grad.masked_fill_(~kept, 0)


def fit_command(kind, flags, folder):
    quiet = "--trainer.accelerator cpu --trainer.enable_progress_bar false --trainer.enable_model_summary false"
    return f"fit --config configs/{kind}.yaml {flags} {quiet} --trainer.default_root_dir {folder}".split()


def note_test(folder, checkpoint):
    command = ["test", "--config", f"{folder}/config.yaml", "--ckpt_path", checkpoint]
    return printed(train, *command)


def die_in_the_second_epoch(module, *_):
    if module.current_epoch:
        raise ConnectionError


def make_runs(runs, to_stop):
    stopped = {kind: fit_command(kind, flags, f"stopped/{kind}") for kind, flags in to_stop.items()}
    with register_optimizer_step_pre_hook(keep_sparse):
        for kind, flags in runs.items():
            train(*fit_command(kind, flags, f"runs/{kind}"))
            Path("runs", kind, "checkpoints/last.ckpt").unlink()
            Path("runs", kind, "test.txt").write_text(note_test(f"runs/{kind}", "best"))
        with mock.patch("pytorch_lightning.LightningModule.on_train_batch_start", die_in_the_second_epoch):
            for command in stopped.values():
                with contextlib.suppress(ConnectionError):
                    train(*command)
    shutil.copytree("stopped", "untouched")
    for kind, command in stopped.items():
        train(*command)
        Path("untouched", kind, "test.txt").write_text(note_test(f"stopped/{kind}", "last"))
    shutil.rmtree("stopped")
    Path("untouched").rename("stopped")
    return stopped


def make_results(results, journal):
    """`journal` is the release's module that appends records."""
    append = journal._append

    def interrupt_after_two(file, line):
        append(file, line)
        if Path(file.name).read_bytes().count(b"\n") == 2:
            raise KeyboardInterrupt

    commands = {name: command.split() for name, command in results.items()}
    for name, command in commands.items():
        explain(*command, "--output", f"finished/{name}")
        explain("export", f"finished/{name}", "--to", f"finished/{name}/export.csv")
        with mock.patch.object(journal, "_append", interrupt_after_two):
            printed(explain, *command, "--output", f"results/{name}")
    return commands


def pack(destination):
    """Absolute paths in the results' configs start with @HERE@."""
    for path in Path().glob("*/*/config.yaml"):
        path.write_text(path.read_text().replace(str(Path.cwd()), "@HERE@"))

    def wanted(entry):
        rebuilt = Path(entry.name).name in ("tensorboard", "report.html", "contact_sheet.png", "__pycache__")
        entry.uname = entry.gname = ""
        return None if rebuilt else entry

    with tarfile.open(destination, "w:xz", preset=9, format=tarfile.USTAR_FORMAT) as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=wanted)


def arguments_of(function):
    """As in a signature, with `=` after one that has a default."""
    words = []
    for one in inspect.signature(function).parameters.values():
        if one.kind is one.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if one.kind is not one.VAR_KEYWORD:
            words.append(one.name + "=" * (one.default is not one.empty))
    return " ".join(words)


def shipped_classes():
    """Pairs of "model" or "data" and a class path that a shipped config names."""
    configs = [yaml.safe_load(path.read_text()) for path in (ROOT / "configs").glob("*.yaml")]
    return sorted({(part, config[part]["class_path"]) for config in configs for part in ("model", "data")})


def sample_values(flag, placeholder, description):
    """What may follow a flag: each of its choices or a value of its type, and nothing if it needs no value."""
    if not placeholder or flag == "--print_config":
        return [""]
    if flag in SAMPLE_VALUES:
        return [SAMPLE_VALUES[flag]]
    stated = re.search(r"type: (.*?)(?:, default|\)$)", description)
    kind = stated[1] if stated else "str"
    if choices := re.search(r"\{(.*?)\}", placeholder):
        values = choices[1].split(",")
    elif "Literal" in kind:
        values = re.findall(r"'(.*?)'", kind)
    else:
        by_type = {"tuple[int, int]": "[8,8]", "dict": '{"a":"b"}', "float": "0.5", "int": "1", "bool": "true"}
        values = [next((value for name, value in by_type.items() if name in kind), "x")]
    several = [f"{values[0]} {values[0]}"] * ("..." in placeholder)
    return [""] * (placeholder.startswith("[") and "ITEM" not in placeholder) + values + several


def spellings_in(help_page):
    """Each flag that heads an entry of the help, as it may be typed. The trainer's are Lightning's."""
    spellings = []
    for heading, description in re.findall(r"^  (-.*?)(?:  |$)(.*(?:\n {6}.*)*)", help_page, re.MULTILINE):
        for alias in re.split(r", (?=-)", heading):
            flag, _, placeholder = alias.partition(" ")
            if not re.fullmatch(r"-h|--help|--trainer\..*|--(model|data)(\.help)?", flag):
                values = sample_values(flag, placeholder, " ".join(description.split()))
                spellings += [f"{flag} {value}".strip() for value in values]
    return " ".join(spellings)


def typed_flags(commands):
    """For each of these commands of explain.py, and for train.py with each shipped class, all its flags with values."""
    pages = {f"explain {command}": printed(explain, *command.split(), "--help") for command in commands}
    pages |= {f"train {name}": printed(train, name, "--help") for name in ("fit", "validate", "test")}
    for part, path in shipped_classes():
        name = path.rpartition(".")[2]
        pages[f"train fit --{part} {name}"] = printed(train, "fit", f"--{part}.help", name)
    return {command: spellings_in(page) for command, page in pages.items()}


def write_release(commit, listings, fill_archive):
    """`fill_archive` writes into the working directory, and returns the commands with which it did."""
    assert not HERE.is_relative_to(ROOT), "PYTHONPATH must name a checkout of the release."
    (HERE / commit).mkdir(exist_ok=True)
    for name, listing in listings.items():
        (HERE / commit / f"{name}.json").write_text(json.dumps(listing, indent=1) + "\n")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "configs", "configs")
        Path("commands.json").write_text(json.dumps(fill_archive()))
        pack(HERE / commit / "stored.tar.xz")
