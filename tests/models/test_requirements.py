import re

import pytest
from packaging.version import Version

from tests.commands import ROOT


@pytest.mark.parametrize("file", ["pyproject.toml", "requirements-dev.txt"])
def test_the_oldest_timm_allowed_can_load_a_folder_and_a_hub_id(file):
    """Its local-dir: sources came with 1.0.16, and before 1.0.21 it cannot import huggingface_hub 2."""
    (oldest,) = re.findall(r"timm>=([\d.]+)", (ROOT / file).read_text())
    assert Version(oldest) >= Version("1.0.21")
