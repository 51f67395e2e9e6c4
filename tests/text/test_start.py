"""Explaining a text imports no library that it does not need."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from sentence_transformers import SentenceTransformer

from explainers.core.digests import weights_digest
from explainers.core.runtime.hardware import Hardware
from explainers.text.scoring.distance import MeanPooled, SentenceEmbedder
from tests import tiny

SLOW = "pytorch_lightning lightning_fabric torchmetrics sentence_transformers datasets sklearn pandas matplotlib"
SCRIPT = """
import sys
from transformers import AutoModelForSequenceClassification, AutoTokenizer
AutoModelForSequenceClassification.from_pretrained(sys.argv[3]), AutoTokenizer.from_pretrained(sys.argv[3])
bare = {*sys.modules}
from explainers.commands.main import main
main(sys.argv[1:])
print(*{name.partition(".")[0] for name in sys.modules} - bare)
"""
TEXTS = ["good", " A dull Story, xyzzy ", "the film is good " * 30]


def test_a_sentence_needs_no_slow_library_that_transformers_does_not_import(encoder, tmp_path):
    tokenizer = tiny.wordpiece_tokenizer()
    for part in (tokenizer, tiny.random_classifier("distilbert", tokenizer)):
        part.save_pretrained(tmp_path)
    models = ["--classifier", tmp_path, "--mask_model", encoder, "--embedder", encoder]
    command = ["text", *models, "--text", "a good film"]
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *command], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    imported = {*done.stdout.splitlines()[-1].split()}
    assert "explainers" in imported
    assert imported & {*SLOW.split()} == set()


def published(encoder, folder, pooling="mean_tokens", settings=(), general=()):
    """Laid out as all-MiniLM-L6-v2 is."""
    shutil.copytree(encoder, folder, dirs_exist_ok=True)
    steps = enumerate([("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")])
    files = {
        "modules.json": [
            {"idx": number, "name": str(number), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for number, (path, kind) in steps
        ],
        "sentence_bert_config.json": {"max_seq_length": 12, "do_lower_case": False, **dict(settings)},
        "1_Pooling/config.json": {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": False}
        | {f"pooling_mode_{pooling}": True},
        "config_sentence_transformers.json": dict(general),
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    ("layout", "is_plain"),
    [
        (None, True),
        ({}, True),
        ({"pooling": "cls_token"}, False),
        ({"settings": {"do_lower_case": True}}, False),
        ({"general": {"prompts": {"query": "the film "}, "default_prompt_name": "query"}}, False),
    ],
)
def test_an_embedder_answers_as_in_sentence_transformers_and_has_its_digest(encoder, tmp_path, layout, is_plain):
    folder = encoder if layout is None else published(encoder, tmp_path, **layout)
    ours, theirs = SentenceEmbedder(folder, Hardware("cpu", 32)), SentenceTransformer(str(folder), device="cpu")
    assert isinstance(ours.model, MeanPooled) == is_plain
    expected = theirs.encode(TEXTS, convert_to_tensor=True, normalize_embeddings=True)
    torch.testing.assert_close(ours.embed(TEXTS), expected)
    assert weights_digest(ours.model) == weights_digest(theirs)
