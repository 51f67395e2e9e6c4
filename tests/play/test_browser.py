"""Each kind of input, used as a person would."""

import math
from contextlib import contextmanager

import numpy as np
import pytest
from selenium.common import StaleElementReferenceException
from selenium.common.exceptions import TimeoutException
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

from explainers import load_results
from explainers.image.play import MOST_BYTES
from tests.image import scenes
from tests.table.conftest import ROW, loans

MARKUP = "<img src=x>**b** [a](b) ${1} {{2}}"
_TEXTS = "return [...document.querySelectorAll(arguments[0])].map((one) => one.value || one.textContent.trim())"
_DROP_WORDS = """const dataTransfer = new DataTransfer();
dataTransfer.items.add(new File(["words"], "words.png"));
document.querySelector("#drop label").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));"""


def classify(texts):
    logits = (4 * text.count("good") + 2 * text.count("nice") - 4 * text.count("bad") - 1 for text in texts)
    return [[1 / (1 + math.exp(logit)), 1 / (1 + math.exp(-logit))] for logit in logits]


def propose(text, word, target):
    return ["bad"]


class Person:
    def __init__(self, browser):
        self.browser = browser
        self.until = WebDriverWait(browser, 60, 0.05, [StaleElementReferenceException]).until

    def find(self, selector):
        return self.until(lambda browser: browser.find_element("css selector", selector))

    def read(self, selector):
        return self.browser.execute_script(_TEXTS, selector)

    def sees(self, selector, *texts):
        try:
            self.until(lambda _: self.read(selector) == list(texts))
        except TimeoutException:
            pytest.fail(f"{selector} reads {self.read(selector)}, and never read {texts}")

    def press(self, name):
        self.find(f"#{name}:enabled").click()

    def choose(self, selector, choice):
        self.find(f"{selector} input").click()
        options = self.until(lambda browser: browser.find_elements("css selector", f"{selector} [role=option]"))
        next(one for one in options if one.get_attribute("aria-label") == choice).click()
        self.find("#title").click()

    def retype(self, selector, *keys):
        self.find(selector).click()
        self.find(selector).send_keys(Keys.CONTROL, "a", Keys.NULL, *keys)

    def type_into(self, label, text):
        field = self.until(
            lambda browser: browser.find_element("xpath", f"//label[normalize-space()='{label}']//input")
        )
        field.send_keys(Keys.CONTROL, "a", Keys.NULL, text)

    @contextmanager
    def on_a_phone(self):
        metrics = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        try:
            yield
        finally:
            self.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    def fits_a_phone(self):
        right = "return Math.max(...[...document.querySelectorAll('#result *, #prediction *, button, input')]"
        right += ".map((one) => one.getBoundingClientRect().right), document.documentElement.scrollWidth)"
        with self.on_a_phone():
            self.until(lambda browser: browser.execute_script(right) <= 390)


@pytest.fixture
def person(browser):
    return Person(browser)


def test_a_text_is_typed_explained_taken_audited_and_saved_beside_another_tab(visit, person, encoder, tmp_path):
    models = ["--classifier", f"{__name__}:classify", "--proposer", f"{__name__}:propose", "--count", 1]
    visit(*models, "--mask_model", encoder, "--embedder", encoder, "--labels", MARKUP, "fine", "--checks", "case")
    person.find("#text textarea").send_keys(f"good and nice {MARKUP}")
    person.sees(".class bdi", MARKUP, "fine")
    person.sees(".predicted .figure", "0.993")
    person.choose("#target", MARKUP)
    person.press("search")
    person.sees("#result del", "good")
    person.sees("#save:enabled", "Save")
    assert person.read(".original .passage") == [f"good and nice {MARKUP}"]
    assert person.read("img[src=x], strong, a[href=b]") == []
    person.fits_a_phone()

    browser = person.browser
    first, address = browser.current_window_handle, browser.current_url
    browser.switch_to.new_window()
    browser.get(address)
    person.find("#text textarea").send_keys("good day")
    person.sees(".predicted .figure", "0.953")
    person.choose("#locked", "good")
    person.press("search")
    person.sees("#result del", "day")
    person.sees("#save:enabled", "Save")
    browser.close()
    browser.switch_to.window(first)

    person.find(".flip button").click()
    person.sees("#text textarea", f"bad and nice {MARKUP}")
    person.sees(".predicted bdi", MARKUP)
    person.press("audit")
    person.sees(".check:not(.failed) b", "case")
    person.sees("#save:enabled", "Save the last 2 results")
    person.press("save")
    person.sees("#saved", f"Saved in {tmp_path / 'explanations-1'} and {tmp_path / 'audit-1'}.")
    ((explained,), (audited,)) = (load_results(tmp_path / name) for name in ("explanations-1", "audit-1"))
    assert explained.counterfactuals[0].text == audited.text == f"bad and nice {MARKUP}"


def test_a_photograph_is_chosen_explained_taken_and_saved(visit, person, tmp_path):
    training = scenes.write_scenes(tmp_path / "training", (2, 2))
    classifier = ["--classifier", "tests.image.scenes:redness", "--labels", *scenes.CLASSES]
    visit("image", *classifier, "--method", "nearest", "--train_data", training, "--checks", "mirror")
    (tmp_path / "large.png").write_bytes(bytes(MOST_BYTES + 1))
    (photograph := scenes.scene(0, spotted=False)).save(tmp_path / "leaf.tiff")
    person.find("#drop input").send_keys(str(tmp_path / "large.png"))
    person.sees("#drop output", "The file has more than 20 MB. Save a smaller copy.")
    person.browser.execute_script(_DROP_WORDS)
    person.sees("#prediction", "It is not an image, or it is damaged.")
    person.find("#drop input").send_keys(str(tmp_path / "leaf.tiff"))
    person.sees(".predicted bdi", "plain")
    person.press("search")
    person.sees("#save:enabled", "Save")
    person.sees(".flip figcaption", "the result", "what changed")
    person.fits_a_phone()
    person.find(".flip button").click()
    person.sees(".predicted bdi", "spotted")
    person.press("save")
    person.find("#saved .notice")
    (saved,) = load_results(tmp_path / "explanations-1")
    assert np.array_equal(np.rint(saved.image * 255).transpose(1, 2, 0), photograph)
    assert person.read(".predicted .figure") == [f"{saved.counterfactuals[0].probability:.3f}"]
    person.press("audit")
    person.sees(".check:not(.failed) b", "mirror")


def test_a_row_is_edited_explained_with_a_lock_taken_and_audited(visit, person, tmp_path):
    table = loans().assign(**{MARKUP: np.resize([MARKUP, "plain"], 300)})
    table.loc[0, list(ROW)] = list(ROW.values())
    table.to_csv(tmp_path / "loans.csv", index=False)
    classifier = ["--classifier", "tests.table.conftest:lender", "--labels", "refused", "granted"]
    visit("table", *classifier, "--train_data", tmp_path / "loans.csv", "--label_column", "outcome", "--keep", "debt")
    person.sees("#cells input", "30", "35", "1000", "mid", "female", MARKUP)
    person.type_into("hours", "30")
    person.sees(".predicted .figure", "0.881")
    person.choose("#locked", "grade")
    person.press("search")
    person.sees("#result ins", "47")
    person.fits_a_phone()
    person.find(".flip button").click()
    person.sees(".predicted .figure", "0.802")
    person.press("audit")
    person.sees(".failed b", "hours", "debt")
    assert MARKUP in person.read(".check b")
    assert person.read("img[src=x], strong, a[href=b]") == []
    person.press("next")
    person.until(lambda _: f"{table.debt[1]:g}" in person.read("#cells input"))


def test_a_name_that_gradio_has_a_translation_for_stays_as_it_is(visit, person, tmp_path):
    loans().assign(**{"common.clear": np.resize(["audio.play", "plain"], 300)}).to_csv(tmp_path / "a.csv", index=False)
    classifier = ["--classifier", "tests.table.conftest:lender", "--labels", "common.error", "granted"]
    visit("table", *classifier, "--train_data", tmp_path / "a.csv", "--label_column", "outcome")
    person.until(lambda _: "audio.play\u200b" in person.read("#cells input"))
    person.find("input[aria-label^='common.clear']").click()
    person.find("#title").click()
    person.choose("#target", "common.error\u200b")
    person.choose("#target", "The runner-up")
    person.choose("#locked", "common.clear\u200b")
    person.press("search")
    person.sees("#save:enabled", "Save")
    person.press("save")
    person.find("#saved .notice")
    (saved,) = load_results(tmp_path / "explanations-1")
    assert saved.row["common.clear"] == "audio.play"


INTENTS = ["wrong_exchange_rate_for_cash_withdrawal_abroad", "exchange_rate_fee", *"abcdef", "exchange_rate"]


def routing(texts):
    return [np.roll([0.3, 0.2, 0.15, 0.1, 0.1, 0.07, 0.05, 0.02, 0.01], "bad" in text) for text in texts]


@pytest.fixture
def visit_texts(visit, encoder, tmp_path):
    def visit_texts(model, *flags):
        models = ["--classifier", f"{__name__}:{model}", "--proposer", f"{__name__}:propose", "--count", 1]
        visit(*models, "--mask_model", encoder, "--embedder", encoder, *flags)

    return visit_texts


@pytest.fixture
def visit_loans(visit, person, tmp_path):
    table = loans().assign(id=[f"loan {number}" for number in range(300)])
    table.loc[0, [*ROW, "outcome"]] = [*ROW.values(), "granted"]
    table.to_csv(tmp_path / "loans.csv", index=False)
    classifier = ["--classifier", "tests.table.conftest:lender", "--labels", "refused", "granted"]
    visit("table", *classifier, "--train_data", tmp_path / "loans.csv", "--label_column", "outcome", "--limit", 20)
    person.sees(".predicted .figure", "0.731")


def test_a_typed_target_is_taken_with_or_without_enter_and_gets_a_bar(visit_texts, person):
    visit_texts("routing", "--labels", *INTENTS, "--text", "a good card")
    person.sees(".class bdi", *INTENTS[:5])
    person.retype("#target input", "exchange_rate", Keys.ENTER)
    person.sees(".class bdi", *INTENTS[:5], "exchange_rate")
    person.retype("#target input", "f")
    person.find("#title").click()
    person.sees(".class bdi", *INTENTS[:5], "f")
    person.retype("#target input", "refund")
    person.press("search")
    person.until(lambda _: "Choose the Target from its list" in person.read("#result")[0])
    with person.on_a_phone():
        person.retype("#target input", "w")
        option = person.find("#target [role=option]")
        assert option.get_property("scrollWidth") <= option.get_property("clientWidth") and option.rect["width"] > 250


def test_locks_hold_in_an_audit_and_one_that_matches_nothing_is_named(visit_texts, person):
    visit_texts(
        "classify", "--labels", "no", "yes", "--text", "good food in India", "--checks", "typos", "--variants", 20
    )
    person.sees(".predicted bdi", "yes")
    person.choose("#locked", "good")
    person.retype("#locked input", "drink", Keys.ENTER)
    person.press("audit")
    person.sees("#result .warning", 'This text has no "drink", so that locks nothing.')
    assert {line.split()[0] for line in person.read(".tried li")} == {"food", "India"}
    person.retype("#text textarea", "bad food")
    person.sees("#result", "Counterfactuals will appear here.")
    person.sees("#save:enabled", "Save")


def test_odd_cells_get_a_message_and_an_exact_category_wins(visit_loans, person):
    person.retype("input[aria-label=sex]", "Male", Keys.ENTER)
    person.sees("input[aria-label=sex]", "male")
    person.sees("[role=option]")
    person.retype("input[aria-label=grade]", "hihg", Keys.TAB)
    person.sees("#prediction .warning", 'The training data has no "hihg" in grade. Did you mean "high"?')
    person.choose("#cells .block:has([aria-label=grade])", "mid")
    person.type_into("age", "410")
    person.sees("#prediction .warning", "age is 410, and the training data has only 18 to 69.")
    person.type_into("age", "forty")
    person.sees("#prediction", '"forty" is not a number. Give age one, with a point for decimals.')


def test_a_pasted_category_wins_though_the_open_list_lacks_it(visit_loans, person):
    person.retype("input[aria-label=sex]")
    person.until(lambda _: len(person.read("[role=option]")) == 1)
    person.browser.execute_cdp_cmd("Input.insertText", {"text": "Male"})
    person.find("input[aria-label=sex]").send_keys(Keys.ENTER)
    person.sees("input[aria-label=sex]", "male")
    person.retype("input[aria-label=sex]", "fem", Keys.ENTER)
    person.sees("input[aria-label=sex]", "female")


def test_examples_keep_their_id_and_label_and_a_phone_shows_every_field_and_the_result(visit_loans, person, tmp_path):
    person.sees("#place", "1 of 20 #loan 0")
    person.press("previous")
    person.sees("#place", "20 of 20 #loan 19")
    person.press("next")
    person.sees(".label", "A mistake: it is labelled granted.")
    person.choose("#locked", "hours")
    person.press("audit")
    person.until(lambda _: "hours does not apply" in person.read(".check"))
    with person.on_a_phone():
        cells = person.find("#cells")
        assert cells.get_property("scrollHeight") <= cells.get_property("clientHeight") + 1
        person.press("search")
        person.find(".flip ins")
        top = "return document.querySelector('#result').getBoundingClientRect().top"
        person.until(lambda browser: 0 <= browser.execute_script(top) < 400)
    person.sees("#save:enabled", "Save the last 2 results")
    person.press("save")
    person.find("#saved .notice")
    (saved,) = load_results(tmp_path / "explanations-1")
    assert (saved.id, saved.label, saved.is_mistake) == ("loan 0", "granted", True)


def test_after_a_lost_connection_the_page_comes_back_with_its_results(visit_loans, person, tmp_path):
    browser = person.browser
    person.type_into("hours", "30")
    person.press("search")
    person.sees("#result ins", "47")
    person.sees("#save:enabled", "Save")
    browser.execute_script("window.isOld = true")
    browser.set_network_conditions(offline=True, latency=0, throughput=0)
    person.press("audit")
    person.until(lambda _: "Connection" in "".join(person.read(".toast-body")))
    browser.delete_network_conditions()
    person.until(lambda _: not browser.execute_script("return window.isOld"))
    browser.get_log("browser")  # It has the requests that failed.
    person.sees("#result ins", "47")
    person.press("save")
    person.find("#saved .notice")
    assert load_results(tmp_path / "explanations-1")[0].row["hours"] == 30
