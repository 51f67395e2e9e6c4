import html
import json
import re

import pandas as pd
import pytest
import torch
from tensorboard.plugin_util import markdown_to_safe_html
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

from explainers import save_results
from lightning_modules.image_classifier import ImageClassifier
from tests import tiny
from tests.commands import events, fit, fit_arguments, records, refusal, train
from tests.reports.conftest import CLASSES, FORMULA_TEXT, PAGE_TEXT
from tests.reports.made_up import reviews

CALLBACK = "--trainer.callbacks+=explainers.reports.callback.ExplainEachEpoch"


def rendered(log, tag):
    """Each step's text as TensorBoard shows it."""
    texts = (event.tensor_proto.string_val[0] for event in log.Tensors(f"{tag}/text_summary"))
    return [markdown_to_safe_html(text) for text in texts]


def test_a_text_run_has_examples_as_typed_and_figures_and_settings(text_run):
    log = events(text_run)
    (examples,) = rendered(log, "counterfactuals/examples")
    assert {*re.findall(r"<(\w+)", examples)} == {"p", "strong", "ul", "li"}
    assert all(text in html.unescape(examples) for text in [PAGE_TEXT, FORMULA_TEXT, *CLASSES, "<u>1</u>"])
    edits = [len(one["counterfactuals"][0]["edits"]) for one in records(text_run) if one["counterfactuals"]]
    assert log.Scalars("counterfactuals/edits")[0].value == pytest.approx(sum(edits) / len(edits))
    assert log.Histograms("counterfactuals/edits_histogram")[0].histogram_value.num == len(edits)
    settings = parse_session_start_info_plugin_data(log.PluginTagToContent("hparams")[SESSION_START_INFO_TAG]).hparams
    assert (settings["preset"].string_value, settings["early_stop"].number_value) == ("default", 24)


def test_the_words_that_a_model_relies_on_are_a_table(tmp_path):
    save_results(reviews(), tmp_path)
    (words,) = rendered(events(tmp_path), "counterfactuals/words")
    assert re.findall(r"<td>(.*)</td>", words) == ["worst", "up", "4", "5", "10"]


def test_an_evaluated_image_run_has_its_pictures_and_metrics_once(image_run):
    log = events(image_run)
    assert log.Tags()["images"] == ["counterfactuals/examples_1", "counterfactuals/examples_2"]
    (ssim,) = log.Scalars("metrics/ssim")
    assert ssim.value == pytest.approx(json.loads((image_run / "metrics.json").read_text())["ssim"])
    assert len(log.Images("counterfactuals/examples_1")) == 1


def test_the_callback_explains_the_same_texts_after_each_epoch(encoder, tmp_path):
    table = tiny.write_csv(tmp_path / "few.csv", tiny.reviews(60))
    models = [f"--trainer.callbacks.{name}={encoder}" for name in ("mask_model", "embedder")]
    flags = ["--model.pretrained", encoder, "--trainer.max_epochs", 2, CALLBACK, *models]
    fit("text_classifier", table, tmp_path / "run", *flags, "--trainer.callbacks.early_stop=4")
    steps = rendered(events(tmp_path / "run"), "counterfactuals/examples")
    first, second = (re.findall(r"predicted \w+ [\d.]+: (.*)</p>", step) for step in steps)
    assert len(first) == 4
    assert first == second


def test_the_callback_shows_images_and_leaves_the_training_as_it_is(digit_models, tmp_path):
    flags = ["--trainer.max_epochs", 2, "--trainer.limit_train_batches", 5]
    with_vae = [CALLBACK, f"--trainer.callbacks.c2c_vae={digit_models['c2c_vae']}"]
    weights = []
    for name, callback in (("plain", []), ("nearest", [CALLBACK]), ("cvc", with_vae)):
        last = fit("image_classifier", "digits", tmp_path / name, *flags, *callback).with_name("last.ckpt")
        weights.append(torch.cat([part.flatten() for part in ImageClassifier.load(last).parameters()]))
        assert not callback or len(events(tmp_path / name).Images("counterfactuals/examples_1")) == 2
    assert all(torch.equal(weights[0], other) for other in weights)


def test_the_callback_refuses_a_model_that_is_no_classifier(tmp_path, capsys):
    assert "needs a text or image classifier" in refusal(
        capsys, train, *fit_arguments("vae", "digits", tmp_path, CALLBACK)
    )


def test_another_logger_gets_the_scalars_and_tensorboard_still_gets_everything(tmp_path):
    logger = {"class_path": "CSVLogger", "init_args": {"save_dir": str(tmp_path / "csv")}}
    flags = ["--trainer.max_epochs=1", "--trainer.limit_train_batches=2", "--trainer.logger", json.dumps(logger)]
    fit("image_classifier", "digits", tmp_path / "run", *flags, CALLBACK)
    (table,), log = (tmp_path / "csv").rglob("metrics.csv"), events(tmp_path / "run")
    scalars = pd.read_csv(table).drop(columns="step").ffill().iloc[-1]
    assert any(tag.startswith("counterfactuals/") for tag in scalars.index) and log.Tags()["images"]
    assert scalars.to_dict() == pytest.approx({tag: log.Scalars(tag)[-1].value for tag in scalars.index})
