import shutil
import sys
import tracemalloc

import numpy as np
import pytest
import torch
import torchvision
import transformers
from PIL import Image

from datamodules.images import ImageDataModule
from datamodules.vision.datasets import stack_images
from datamodules.vision.source import ImageSource
from lightning_modules.image_classifier import ImageClassifier
from lightning_modules.training.fetching import fetch_pretrained
from tests.commands import fit, refusal, train

BRIEFLY = ["--trainer.max_epochs=1", "--data.min_epoch_size=1", "--data.num_workers=0", "--data.size=[32,32]"]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@pytest.fixture
def photos(tmp_path):
    """Noise that gets lighter from left to right."""
    noise = np.random.default_rng(0).integers(0, 50, (12, 30, 50, 3))
    for number, pixels in enumerate(noise + np.linspace(0, 200, 50)[:, None]):
        folder = tmp_path / "photos" / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    return tmp_path / "photos"


def from_torchvision(folder, monkeypatch):
    model, weights = torchvision.models.squeezenet1_1(), torchvision.models.SqueezeNet1_1_Weights.DEFAULT
    monkeypatch.setenv("TORCH_HOME", str(folder))
    (folder / "hub/checkpoints").mkdir(parents=True)
    torch.save(model.state_dict(), folder / "hub/checkpoints" / weights.url.rpartition("/")[2])
    return "squeezenet1_1", model, IMAGENET


def from_timm(folder, monkeypatch):
    import timm

    model = timm.create_model("test_resnet")
    timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
    return folder, model, (model.pretrained_cfg["mean"], model.pretrained_cfg["std"])


def from_transformers(folder, monkeypatch):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**sizes, image_size=32, num_labels=5))
    model.save_pretrained(folder)
    transformers.ViTImageProcessor(image_mean=[0.1, 0.2, 0.3], image_std=[0.5, 0.6, 0.7]).save_pretrained(folder)
    return folder, model, ((0.1, 0.2, 0.3), (0.5, 0.6, 0.7))


@pytest.mark.parametrize("library", [from_torchvision, from_timm, from_transformers])
def test_a_fine_tuned_checkpoint_is_complete_and_normalizes_pixels_itself(library, photos, tmp_path, monkeypatch):
    name, original, (mean, deviation) = library(tmp_path / "weights", monkeypatch)
    path = fit("photo_classifier", photos, tmp_path / "run", "--model.pretrained", name, "--model.frozen=0.5", *BRIEFLY)
    fetch_pretrained(str(name), "--pretrained")
    shutil.rmtree(tmp_path / "weights")
    network, seen = ImageClassifier.load(path).network, []
    assert torch.equal(next(network.parameters()), next(original.parameters()))
    network.network.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    images = torch.rand(3, 3, 32, 32)
    assert network(images).shape == (3, 2)
    torch.testing.assert_close(seen[0], torchvision.transforms.functional.normalize(images, mean, deviation))
    train("test", "--ckpt_path", path, "--data.source", photos, "--trainer.accelerator=cpu")


def test_what_a_pretrained_model_lacks_is_named(photos, tmp_path, monkeypatch, capsys):
    command = [fit, "photo_classifier", photos, tmp_path / "run", *BRIEFLY, "--model.pretrained"]
    vit, wrapped = (make(tmp_path / make.__name__, monkeypatch)[0] for make in (from_transformers, from_timm))
    assert "with --data.size" in refusal(capsys, *command, vit, "--data.size=[48,48]")
    assert "its own architecture" in refusal(capsys, *command, vit, "--model.architecture=resnet50")
    monkeypatch.setitem(sys.modules, "timm", None)
    assert "counterfoil[timm]" in refusal(capsys, *command, wrapped)


def test_workers_vary_the_training_images_alone_and_a_broken_file_is_named(photos, caplog):
    (photos / "a/broken.png").write_bytes((photos / "a/0.png").read_bytes()[:200])
    data = ImageDataModule(str(photos), size=(160, 144), augment=True, min_epoch_size=40, batch_size=10, num_workers=1)
    data.setup("fit")
    assert "broken.png" in caplog.text
    images = torch.cat([images for images, _ in data.train_dataloader()]).float()
    assert images.shape == (40, 3, 160, 144)
    assert len(images.unique(dim=0)) == 40
    assert 0 < (images[..., 0] > images[..., -1]).all(dim=2).all(dim=1).sum() < 40
    held = [data.datasets["train"].dataset.rows[place] for place in data.datasets["validation"].indices]
    whole = stack_images(held, "", size=(160, 144)).pixels
    assert np.array_equal(next(iter(data.val_dataloader()))[0], whole)


def test_large_images_stay_on_disk_and_a_changed_one_stops_a_resume(photos):
    def read():
        data = ImageDataModule(str(photos), size=(1024, 1024))
        data.setup("fit")
        return data.state_dict()

    before = read()
    assert peak_bytes(read) < 1024 * 1024
    assert read() == before
    Image.open(photos / "a/0.png").rotate(180).save(photos / "a/0.png")
    assert read() != before


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_split_in_memory_takes_a_byte_for_each_pixel_and_channel(photos):
    rows = list(ImageSource(str(photos)).read("all").rows) * 15
    assert peak_bytes(lambda: stack_images(rows, "", size=(128, 128))) < 1.25 * len(rows) * 3 * 128 * 128


def test_a_vae_refuses_large_images(photos, tmp_path, capsys):
    assert "at most 128 pixels" in refusal(capsys, fit, "vae", photos, tmp_path / "run", "--data.size=[224,224]")
