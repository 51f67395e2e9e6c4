import re

import pytest
import torch
import yaml

from datamodules.messages import UserError
from explainers.commands.text import text_parser
from explainers.commands.tune import tune_parser
from explainers.text.proposers.mask_model import Cloze
from lightning_modules.mask_lm import MaskLM
from tests import tiny
from tests.commands import ROOT, events, fit, train


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    path = tmp_path_factory.mktemp("texts") / "texts.txt"
    path.write_text("\n".join(text for text, _ in tiny.reviews(200)))
    return path


def test_fine_tuning_on_unlabelled_text_lowers_the_perplexity(unlabelled, encoder, tmp_path, capsys, load):
    path = fit("mask_lm", unlabelled, tmp_path, "--model.pretrained", encoder, "--model.learning_rate", 3e-3)
    (before,) = re.findall(r"Before fine-tuning, the validation perplexity is ([\d.]+)\.", capsys.readouterr().err)
    logged = events(tmp_path)
    assert logged.Scalars("val/perplexity")[-1].value < 0.8 * float(before)
    assert b" -> " in logged.Tensors("val/fillings/text_summary")[-1].tensor_proto.string_val[0]

    network = MaskLM.load(path).network
    assert network.get_output_embeddings().weight is network.get_input_embeddings().weight
    assert load(mask_model=path).explain("a good film").status == "found"

    figures = []
    for size in (3, 16):
        train("validate", "--ckpt_path", path, "--data.source", unlabelled, "--data.batch_size", size)
        figures += map(float, re.findall(r"val/perplexity\D+([\d.]+)", capsys.readouterr().out)[:1])
    assert figures[0] == pytest.approx(figures[1], rel=1e-4)


def test_a_conditional_model_proposes_toward_the_target(encoder, tmp_path, load):
    # The names are words of the tiny vocabulary, and are matched to the classifier's by their order.
    rows = [(word, "scene") for word in tiny.PRAISE[:6]]
    rows += [(word, "night") for word in tiny.BLAME]
    source = tiny.write_csv(tmp_path / "rows.csv", rows * 100)
    flags = ["--model.pretrained", encoder, "--model.learning_rate", 3e-3]
    explainer = load(mask_model=fit("conditional_mask_lm", source, tmp_path / "run", *flags))
    for text, wanted in [("good", tiny.BLAME), ("bad", tiny.PRAISE)]:
        proposer, target = (
            explainer._engine.parts.context_penalty,
            explainer.classes.index(explainer.explain(text).target),
        )
        (filling,) = proposer.mask_model.fill(
            [Cloze(text, (0, len(text)), None, proposer.class_prefixes[target], "LATIN", 3)]
        )
        assert {filler.word for filler in filling.fillers} <= {*wanted}


def test_a_conditional_model_of_other_classes_is_refused(encoder, tmp_path, load):
    source = tiny.write_csv(tmp_path / "rows.csv", [("a film", name) for name in "xyz" * 10])
    path = fit(
        "conditional_mask_lm", source, tmp_path / "run", "--model.pretrained", encoder, "--trainer.max_epochs", 1
    )
    with pytest.raises(UserError, match="mask_model"):
        load(mask_model=path)


def test_each_text_gets_a_mask_and_a_batch_without_words_has_a_finite_loss(encoder):
    module = MaskLM(str(encoder), mask_share=0.001)
    module.build(None)
    module.log = lambda *_, **__: None
    tokens = dict(module.tokenizer(["good", "a dull film", "😍"], padding=True, return_tensors="pt"))
    masks = module.choose_masks(tokens["input_ids"], torch.linspace(0.5, 1, 15).view(3, 5))
    assert masks.nonzero().tolist() == [[0, 1], [1, 1]]
    batch = module.on_before_batch_transfer(({name: rows[2:] for name, rows in tokens.items()}, None), 0)
    assert module.training_step(batch) == 0


def test_the_mask_models_tokenizer_may_differ_from_the_classifiers(load, tmp_path):
    from transformers import AutoModelForMaskedLM

    tokenizer = tiny.byte_level_tokenizer(tmp_path)
    model = AutoModelForMaskedLM.from_config(tiny.config("roberta", tokenizer))
    explanation = load(mask_model=(model, tokenizer), topk=500).explain("a good film")
    assert explanation.status == "found"


@pytest.mark.parametrize("path", sorted((ROOT / "configs" / "paper").iterdir()), ids=lambda path: path.name)
def test_the_papers_configs_are_understood(path, capsys):
    config = yaml.safe_load(path.read_text())
    if "trainer" in config:
        with pytest.raises(SystemExit) as stop:
            train("fit", "--config", path, "--data.source", "texts.csv", "--print_config")
        assert stop.value.code == 0
        assert yaml.safe_load(capsys.readouterr().out)["model"]["class_path"] == config["model"]["class_path"]
    else:
        parser = tune_parser("tune") if "trials" in config else text_parser("text")
        assert parser.parse_args(["--config", str(path)]).classifier == config["classifier"]
