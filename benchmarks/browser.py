"""Headless Chromium, cut off from the network."""

import os
import shutil
from typing import Any

from selenium import webdriver

QUIET = ["disable-background-networking", "disable-component-update", "disable-sync", "disable-quic", "no-first-run"]


def chromium() -> Any:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or shutil.which("chromium-browser") or ""
    as_root = ["no-sandbox"] * (os.geteuid() == 0)
    for flag in ["headless", "disable-gpu", "disable-dev-shm-usage", "window-size=1280,800", *QUIET, *as_root]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
