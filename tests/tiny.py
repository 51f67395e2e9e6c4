"""Transformers models small enough to make in a test, over a vocabulary of film reviews."""

import csv
import random
import string

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

PRAISE = ["good", "great", "wonderful", "brilliant", "charming", "lovely", "delight", "loved", "like", "excellent"]
BLAME = ["bad", "awful", "boring", "dull", "terrible", "hated"]
NEUTRAL = [
    "the",
    "a",
    "an",
    "film",
    "story",
    "cast",
    "script",
    "music",
    "night",
    "scene",
    "is",
    "was",
    "and",
    "it",
    "i",
    "really",
    "this",
    "with",
    "moves",
    "along",
    "none",
]
WINDOW = 48


def wordpiece_tokenizer():
    letters = list(string.ascii_lowercase + string.digits)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *PRAISE, *BLAME, *NEUTRAL, *string.punctuation, *letters]
    tokens = dict.fromkeys([*tokens, *(f"##{letter}" for letter in letters)])
    vocabulary = {token: number for number, token in enumerate(tokens)}
    return transformers.DistilBertTokenizer(vocab=vocabulary, model_max_length=WINDOW)


def byte_level_tokenizer(folder):
    trained = ByteLevelBPETokenizer()
    words = " " + " ".join(PRAISE + BLAME + NEUTRAL)
    trained.train_from_iterator([words] * 5, 600, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    trained.save_model(str(folder))
    return transformers.RobertaTokenizer.from_pretrained(folder, model_max_length=WINDOW)


def config(kind, tokenizer, **more):
    sizes = {
        "vocab_size": len(tokenizer),
        "max_position_embeddings": WINDOW + 2,
        "pad_token_id": tokenizer.pad_token_id,
    }
    if kind == "distilbert":
        sizes |= {"dim": 32, "hidden_dim": 64, "n_layers": 2, "n_heads": 2}
    else:
        sizes |= {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    return transformers.AutoConfig.for_model(kind, **sizes | more)


def random_classifier(kind, tokenizer, classes=2, **more):
    """Its weights are large, so that its answer depends on every word."""
    torch.manual_seed(0)
    settings = config(kind, tokenizer, num_labels=classes, initializer_range=0.4, **more)
    return transformers.AutoModelForSequenceClassification.from_config(settings).eval()


def reviews(count, seed=0):
    """Pairs of a text and its label, which the commoner kind of word decides."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        label = draw.choice(["negative", "positive"])
        own, other = (PRAISE, BLAME) if label == "positive" else (BLAME, PRAISE)
        lead = draw.randint(1, 3)
        words = draw.choices(own, k=lead) + draw.choices(other, k=draw.randint(0, lead - 1))
        words += draw.choices(NEUTRAL + list(".,xyz"), k=draw.randint(0, 9))
        draw.shuffle(words)
        rows.append((" ".join(words), label))
    return rows


def write_csv(path, rows, header=("text", "label")):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path
