import shutil
from contextlib import ExitStack, contextmanager

import pytest

from benchmarks.browser import chromium
from explainers.commands.play import build_server


@contextmanager
def serving(*arguments):
    """The address of `explain.py play` with these arguments."""
    served = build_server("explain.py play", [*map(str, arguments), "--port", "0"])
    served.server.config.timeout_graceful_shutdown = 0
    served.thread.start()
    yield served.address
    served.server.should_exit = True
    served.thread.join()


@pytest.fixture(scope="package")
def browser():
    if not shutil.which("chromedriver"):
        pytest.skip("It needs chromium and chromium-driver.")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page that saves in `tmp_path`. Its console must stay empty: a request to another host would be in it."""
    with ExitStack() as stack:

        def visit(*arguments):
            browser.get_log("browser")  # Leaving the page before has cut off its requests.
            browser.get(stack.enter_context(serving(*arguments, "--output", tmp_path)))

        yield visit
        complaints = [entry for entry in browser.get_log("browser") if entry["level"] != "INFO"]
        browser.get("about:blank")
    assert complaints == []
