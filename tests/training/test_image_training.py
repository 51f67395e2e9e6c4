import pytest
import torch

from datamodules.vision.decoding import Shape
from lightning_modules.c2c_vae import C2CVAE
from lightning_modules.image_classifier import ImageClassifier, confusion_picture
from lightning_modules.networks.classifiers import cnn, mlp
from lightning_modules.networks.generative import Discriminator, Generator, ImageAutoencoder, gaussian
from lightning_modules.training.cli import MODULES
from lightning_modules.vae import VAE, error_scale
from tests.commands import events, fit, refusal, train
from tests.data.test_images import classes, fill

BRIEFLY = ["--trainer.max_epochs", 1, "--data.min_epoch_size", 1, "--trainer.log_every_n_steps", 1]


@pytest.mark.parametrize(
    ("name", "scalars", "pictures"),
    [
        ("cnn", {"val/accuracy"}, {"val/confusion"}),
        ("vae", {"train/reconstruction", "train/kl"}, {"val/reconstructions", "val/samples"}),
        ("c2c_vae", {"train/reconstruction", "train/kl"}, {"val/carried_to_each_class"}),
        ("gan", {"train/generator_loss", "val/sliced_wasserstein"}, {"val/samples"}),
    ],
)
def test_each_model_logs_whether_it_is_learning(digit_models, name, scalars, pictures):
    tags = events(digit_models[name].parents[1]).Tags()
    assert scalars <= {*tags["scalars"]}
    assert pictures == {*tags["images"]}


def test_the_confusion_matrix_is_drawn_whatever_the_classes_are_called():
    names = ["$a^$", "健康", "half \udc80"]
    right, wrong = (confusion_picture(torch.eye(3).roll(by, 0).long(), names) for by in (0, 1))
    assert len(right) == 3
    assert not torch.equal(right, wrong)


def test_the_shipped_classifier_learns_the_digits(digit_models):
    assert events(digit_models["cnn"].parents[1]).Scalars("val/accuracy")[-1].value > 0.95


def test_the_kl_weight_is_in_the_loss_and_the_vae_has_not_collapsed(digit_models):
    vae = VAE.load(digit_models["vae"])
    assert vae.network.images(torch.randn(50, vae.latent_size)).std(dim=0).mean() > 0.05
    vae.kl_weight, vae.log_means = 0.25, lambda figures, *_, **__: logged.update(figures)
    logged = {}
    loss = vae.training_step((torch.rand(4, 1, 8, 8), None))
    assert loss == logged["train/reconstruction"] + 0.25 * logged["train/kl"]


def test_faint_and_colour_images_weigh_as_much_against_the_kl_term_as_bold_grey_ones():
    def weighted_spread(channels, contrast):
        images = torch.tensor([0.5 - contrast, 0.5 + contrast]).view(2, 1, 1, 1).expand(2, channels, 8, 8)
        return (contrast * error_scale(images)).item() / channels

    assert weighted_spread(1, 0.02) == pytest.approx(weighted_spread(1, 0.12), rel=1e-4)
    assert weighted_spread(3, 0.12) == pytest.approx(weighted_spread(1, 0.12), rel=1e-4)
    assert error_scale(torch.zeros(1, 1, 8, 8)).isfinite()


def test_a_huge_log_variance_gives_no_nan():
    codes, kl = VAE().sample_posterior(gaussian(torch.full((2, 4), 500.0)))
    assert kl.isfinite()
    assert codes.isfinite().all()


def test_the_kl_term_is_in_nats_for_an_example():
    assert (
        VAE().sample_posterior(gaussian(torch.tensor([[2.0, 0, 0, 0], [0, 0, 0, 0]])))[1] == 1
    )  # The mean of 2 and 0.


def test_the_vae_stays_frozen_inside_the_c2c_vae(digit_models):
    c2c, original = C2CVAE.load(digit_models["c2c_vae"]), VAE.load(digit_models["vae"]).network
    torch.testing.assert_close(c2c.vae.state_dict(), original.state_dict(), atol=0, rtol=0)
    assert not any(layer.training for layer in c2c.train().vae.modules())
    assert c2c.network.training


def test_pairs_are_fresh_and_of_different_classes():
    c2c = C2CVAE("unused")
    c2c.partners, c2c.sizes = torch.tensor([0.0, 0.5, 2.0, 3.0, 3.5]), torch.tensor([2, 0, 1, 2])
    sources = torch.tensor([0, 2, 3] * 50)
    partners, targets = c2c.draw_partners(sources)
    assert (targets != sources).all()
    assert partners.floor().tolist() == targets.tolist()
    assert len(partners.unique()) == 5
    assert not torch.equal(partners, c2c.draw_partners(sources)[0])


@pytest.mark.parametrize(
    "shape", [Shape(1, 8, 8), Shape(3, 9, 31), Shape(1, 8, 128), Shape(3, 80, 96), Shape(1, 127, 128)]
)
def test_every_network_takes_every_supported_shape(shape):
    images, vae = torch.rand(2, *shape), ImageAutoencoder(shape, 5)
    assert vae.images(vae.features(images)).shape == Generator(shape, 5)(torch.randn(2, 5)).shape == images.shape
    assert cnn(shape, 3)(images).shape == mlp(shape, 3)(images).shape == (2, 3)
    assert Discriminator(shape)(images).shape == (2, 1)


def test_a_torchvision_architecture_trains_on_a_grey_folder_and_is_tested_from_its_checkpoint(tmp_path, capsys):
    for number, name in enumerate(classes("a", "b")):
        source = fill(tmp_path / "images", [name], colour=30 * number)
    path = fit("image_classifier", source, tmp_path / "run", "--model.architecture", "resnet18", *BRIEFLY)
    train("test", "--ckpt_path", path, "--data.source", source)
    module = ImageClassifier.load(path)
    assert (module.classes, module.shape) == (["a", "b"], Shape(1, 8, 12))
    assert "test/accuracy" in capsys.readouterr().out


def test_a_c2c_vae_refuses_a_vae_of_another_shape_or_kind(digit_models, tmp_path, capsys):
    command = [fit, "c2c_vae", fill(tmp_path / "images", classes("a", "b")), tmp_path / "run", "--model.vae"]
    assert "--data.size [8,8] --data.channels 1" in refusal(capsys, *command, digit_models["vae"])
    assert "where vae is needed" in refusal(capsys, *command, digit_models["cnn"])
    assert "Leave out --data.augment" in refusal(
        capsys, *command, digit_models["vae"], "--data.size=[8,8]", "--data.augment=true"
    )
    assert fit(*command[1:], digit_models["vae"], "--data.size", "[8,8]", *BRIEFLY).exists()


def test_a_loss_that_turns_nan_ends_the_run_with_its_cause(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("lightning_modules.vae.error_scale", lambda images: torch.nan)
    assert "loss became NaN" in refusal(capsys, fit, "vae", "digits", tmp_path)


@pytest.mark.parametrize("kind", ["image_classifier", "vae", "c2c_vae", "gan"])
def test_each_image_model_trains_with_bfloat16_weights(kind, digit_models, tmp_path):
    flags = ["--trainer.precision=bf16-true", "--trainer.limit_train_batches=2", *BRIEFLY]
    path = fit(kind, "digits", tmp_path, *flags, *["--model.vae", digit_models["vae"]] * (kind == "c2c_vae"))
    assert all(one.dtype == torch.float32 and one.isfinite().all() for one in MODULES[kind].load(path).parameters())


def test_a_class_of_one_image_is_learned_as_a_source_and_as_a_target(tmp_path, capsys):
    source = fill(tmp_path / "images", [f"dark/{number}.png" for number in range(300)], colour=20)
    fill(tmp_path / "images", ["light/0.png"], colour=240)
    vae = fit("vae", source, tmp_path / "vae", *BRIEFLY)
    assert '"light" has 1' in capsys.readouterr().err
    c2c = C2CVAE.load(fit("c2c_vae", source, tmp_path / "c2c", "--model.vae", vae, *BRIEFLY))
    assert c2c.classes == ["dark", "light"]
    assert c2c.density.negative_log_probability(c2c.density.means, torch.arange(2)).isfinite().all()
    c2c.partners, c2c.sizes = torch.tensor([[0.0], [1.0]]), torch.tensor([1, 1])
    deltas, sources, targets = c2c.make_pairs((torch.zeros(4, 1), torch.zeros(4, dtype=torch.long)))
    assert sources.tolist() == [0, 1, 0, 1]
    assert deltas[:, 0].tolist() == (sources - targets).tolist()
