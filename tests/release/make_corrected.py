"""Has the releases write `corrected/stored.tar.xz`: half-finished folders whose predictions were not the model's own.

python -m tests.release.make_corrected CHECKOUT_OF_840e0c3 CHECKOUT_OF_923a6c4
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from tests import tiny
from tests.release.recording import HERE, pack
from tests.table.applicants import APPLICANTS, RARELY

MODELS = """from pathlib import Path

import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

table = pd.read_csv(Path(__file__).parent / "train.csv")
cautious = FixedThresholdClassifier(LogisticRegression(), threshold=0.05).fit(table[["income", "debt"]], table.label)
lenient = FixedThresholdClassifier(LogisticRegression(), threshold=0.49).fit(table[["income", "debt"]], table.label)

layer = torch.nn.Linear(1, 2)
layer.load_state_dict({"weight": torch.tensor([[-4.0], [4.0]]), "bias": torch.tensor([2.0, -2.0])})
softmax = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), layer, torch.nn.Softmax(dim=1))


def padded(rows):
    return (rows.income / 200 + 0.3 * (rows.job == " pilot")).to_numpy()


def fussy(texts):
    assert not any(text.startswith("She") for text in texts)
    return [0.8] * len(texts)
"""
TABLE = "table --train_data train.csv --input train.csv --classifier corrected_models.py:"
COMMANDS = {
    "softmax": (
        0,
        "image --input photos --train_data photos --method nearest --classifier corrected_models.py:softmax",
    ),
    "threshold": (1, f"{TABLE}cautious"),
    "harmless threshold": (1, f"{TABLE}lenient"),
    "padded": (1, f"{TABLE}padded"),
    "errors": (1, "audit --input texts.csv --checks gender --classifier corrected_models.py:fussy"),
}

if __name__ == "__main__":
    checkouts = [Path(path).absolute() for path in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        APPLICANTS.assign(job=" " + APPLICANTS.job, label=RARELY).to_csv("train.csv", index=False)
        tiny.write_csv("texts.csv", [["He is here."], ["It is late."], ["His work is good."]] * 3, header=["text"])
        for number in range(8):
            Path("photos", name := ("dark", "light")[number // 4]).mkdir(parents=True, exist_ok=True)
            Image.new("L", (8, 8), 20 + 30 * number).save(f"photos/{name}/{number}.png")
        Path("corrected_models.py").write_text(MODELS)
        for name, (release, command) in COMMANDS.items():
            arguments = [*command.split(), "--limit", "6", "--output", f"results/{name}"]
            subprocess.run([sys.executable, checkouts[release] / "explain.py", *arguments], check=True)
        Path("commands.json").write_text(json.dumps({name: command.split() for name, (_, command) in COMMANDS.items()}))
        (HERE / "corrected").mkdir(exist_ok=True)
        pack(HERE / "corrected" / "stored.tar.xz")
