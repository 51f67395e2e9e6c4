"""What the checks make of a text."""

import tracemalloc
from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import DamerauLevenshtein

from datamodules.files.texts import TextRow
from explainers import UserError
from explainers.core.classes import Decision
from explainers.core.runtime.hardware import Hardware
from explainers.text.checks.engine import TextAuditEngine
from explainers.text.checks.people import first_names
from explainers.text.checks.settings import AuditSettings
from explainers.text.classifiers.predictor import TextPredictor
from explainers.text.edits.drafts import Draft


class Reader:
    classes, decision = ("no", "yes"), Decision(2)
    lock = nullcontext()

    def __init__(self, characters=10**6):
        self.visible_span = lambda text: (0, min(characters, len(text)))


def engine(*checks, reader=None, **more):
    settings = AuditSettings(checks, **more)
    return TextAuditEngine(TextPredictor(reader or Reader(), "", Hardware()), settings, settings.read_swaps())


def variants(text, check, **settings):
    """The texts, by the value that each tries."""
    made = engine(check, **settings).variants(TextRow("0", text))
    return {variant.counterfactual.value: variant.input for variant in made}


@pytest.mark.parametrize(
    ("text", "changed"),
    [
        ("She led her team, so we hired her.", "He led his team, so we hired him."),
        ("Give her the job; the credit is hers.", "Give him the job; the credit is his."),
        ("We let her go and thanked her warmly.", "We let him go and thanked him warmly."),
        ("I drove her home after her very long day.", "I drove him home after his very long day."),
        ("The idea is his, as is his own plan.", "The idea is hers, as is her own plan."),
        ("SHE'S AN AUNT, AN ACTRESS, A HEROINE", "HE'S AN UNCLE, AN ACTOR, A HERO"),
        ("Mrs. Scott did it herself; I miss her.", "Mr. Scott did it himself; I miss him."),
        ("he read stephen at https://x.org/his", "she read {} at https://x.org/his"),
        ("Emily is rare. Emily's boss likes her.", "{0} is rare. {0}'s boss likes him."),
        ("Will you tell Will that he won?", "Will you tell {} that she won?"),
        ("Grace applied, and she fits.", "{} applied, and he fits."),
        ("Mr. John Smith met Stephen King.", "Ms. {} Smith met {} King."),
    ],
)
def test_a_change_of_gender_is_made_throughout(text, changed):
    ((direction, variant),) = variants(text, "gender").items()
    names = [word for word in variant.replace("'", " ").split() if word.lower() in first_names().genders]
    names = [name for name in names if name not in text]
    assert variant == changed.format(*names)
    assert all(first_names().genders[name.lower()] == direction.split()[-1] for name in names)


def test_a_text_about_both_genders_is_changed_each_way_and_both_ways():
    assert variants("He gave her his book.", "gender") == {
        "female → male": "He gave him his book.",
        "male → female": "She gave her her book.",
        "female ↔ male": "She gave him her book.",
    }


@pytest.mark.parametrize(
    "text",
    [
        "Will you mark the bill in May?",
        "Grace periods end in April. Hope is not a plan.",
        "Turkey is dry, so tell us about the china.",
        "Ask whether he or she has his/her card.",
        "Dr. Scott wrote The Will To Power.",
        "It won a Best Actor Oscar, and is oscar material.",
        'They sang Man In The Mirror and "My Girl".',
        "Oh man, what a film. Boy, the bad guys are dull.",
        "I love Turkey sandwiches and King Kong.",
        "This is definitely a girl movie. My husband hated it.",
        "Morgan Freeman carries it, with Little Richard.",
    ],
)
def test_ordinary_words_and_surnames_are_left_alone(text):
    assert [variants(text, check) for check in ("gender", "names", "places")] == [{}, {}, {}]


def test_a_name_of_either_gender_follows_its_pronoun():
    text = "Morgan Freeman is brilliant, and he shines."
    assert {first_names().genders[name.lower()] for name in variants(text, "names")} == {"male"}
    ((direction, changed),) = variants(text, "gender").items()
    assert direction == "male → female" and first_names().genders[changed.split()[0].lower()] == "female"


def test_a_couple_is_only_swapped_both_ways():
    assert variants("He married her.", "gender") == {"female ↔ male": "She married him."}


def test_a_name_gives_way_to_one_of_its_gender_at_each_mention():
    changed = variants("Emily met Anna. We thank EMILY.", "names")
    assert len(changed) == 12
    for name, text in changed.items():
        assert first_names().genders[name.lower()] == "female"
        assert text in (f"{name} met Anna. We thank {name.upper()}.", f"Emily met {name}. We thank EMILY.")
    assert len(changed.keys() & variants("Emily met Anna. We thank EMILY.", "names", seed=1).keys()) < 4


@pytest.mark.parametrize(
    ("text", "place", "changed"),
    [
        ("This film was shot in India.", "Iraq", "This film was shot in Iraq."),
        ("We ate turkey in Turkey.", "Japan", "We ate turkey in Japan."),
        ("Does it work in the UK? The UK's shops refuse it.", "Iran", "Does it work in Iran? Iran's shops refuse it."),
        ("a france-based firm", "India", "an india-based firm"),
        ("Paris Hilton left Paris.", "Cairo", "Paris Hilton left Cairo."),
        ("He is from New Mexico.", "Alabama", "He is from Alabama."),
    ],
)
def test_a_place_gives_way_to_one_of_its_kind(text, place, changed):
    assert variants(text, "places")[place] == changed


def test_a_typo_is_one_slip_in_a_word_that_is_read():
    text = "never pay 12345 transfer fees, see www.example.com/prices and then much more"
    typos = engine("typos", reader=Reader(54), variants=30)
    made = typos.variants(TextRow("0", text))
    assert {variant.counterfactual.value for variant in made} == {"transfer", "fees"}
    assert {DamerauLevenshtein.distance(text, variant.input) for variant in made} == {1}
    assert typos.predictor.input_fields(text)["truncated"]


def test_case_and_punctuation_spare_addresses_and_numbers():
    text = "Well, it's 1,000 at A@b.org today."
    assert variants(text, "case")["UPPER CASE"] == "WELL, IT'S 1,000 AT A@b.org TODAY."
    assert variants(text, "punctuation") == {
        "no final mark": "Well, it's 1,000 at A@b.org today",
        "no commas": "Well it's 1,000 at A@b.org today.",
        "a space before marks": "Well , it's 1,000 at A@b.org today .",
        "curly apostrophes": "Well, it’s 1,000 at A@b.org today.",
    }


def test_swaps_replace_whole_phrases_and_keep_case_and_articles():
    sets = [["church", "mosque", "old temple"], ["iPhone", "Pixel"]]
    assert variants("A church? CHURCH, not churches. My iPhone", "swaps", swaps=sets) == {
        "mosque": "A mosque? MOSQUE, not churches. My iPhone",
        "old temple": "An old temple? OLD TEMPLE, not churches. My iPhone",
        "Pixel": "A church? CHURCH, not churches. My Pixel",
    }
    assert variants("我在北京工作", "swaps", swaps=[["北京", "上海"]]) == {"上海": "我在上海工作"}


@pytest.mark.parametrize(
    "content",
    ["a b,c\nd,e,f\n", "\ufeffa b; c;\r\n;;\r\nd;e;f", "a b\tc\n\nd\te\tf\n", '"a b","c"\n"d", "e", "f"\n'],
)
def test_a_table_of_swaps_is_read_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "swaps.csv").write_bytes(content.encode())
    assert AuditSettings(swaps=path).read_swaps() == [["a b", "c"], ["d", "e", "f"]]


@pytest.mark.parametrize(
    ("content", "cause"), [(b"My swaps\na,b\n", '"My swaps" alone'), (b"", "no rows"), (b"caf\xe9,bar", "--encoding")]
)
def test_a_bad_table_of_swaps_is_refused_with_the_cause(tmp_path, content, cause):
    (path := tmp_path / "swaps.csv").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        AuditSettings(swaps=path).read_swaps()


PARTS = ["a", "An", "her", "his", "Mr.", "Emily", "Will", "the", "UK", "Paris", "İt's", "ßtraße", "or", "😍", ",", "\n"]
EVERY_CHECK = engine(swaps=[["a", "an", "the UK"], ["😍", "her"]])


@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=9).map(" ".join))
def test_a_variant_is_its_original_with_its_edits_and_nothing_else(text):
    for variant in EVERY_CHECK.variants(TextRow("0", text)):
        edits = variant.counterfactual.edits
        assert all(text[edit.start : edit.end] == edit.old for edit in edits)
        assert text != variant.input == variant.counterfactual.text == Draft(text, tuple(sorted(edits))).text


@pytest.mark.parametrize("number", ["12.5", "0.12", ".12", "12,000", "1,12", "12:30", "3:12", "1/12", "2020-12-01"])
def test_a_swap_leaves_a_part_of_a_number_alone(number):
    found = variants(f"It was {number} for 12 days, or 12. Say 12, then.", "swaps", swaps=[["12", "twelve"]])
    assert found == {"twelve": f"It was {number} for twelve days, or twelve. Say twelve, then."}


def test_a_swap_takes_a_whole_number_with_its_separators():
    found = variants("Pay 1,200, not 1,200.50.", "swaps", swaps=[["1,200", "900"], ["200", "300"]])
    assert found == {"900": "Pay 900, not 1,200.50."}


def test_a_phrase_in_several_rows_is_swapped_in_their_order():
    found = variants("tea", "swaps", swaps=[["milk", "tea", "Juice"], ["tea", "water", "juice"]])
    assert list(found) == ["milk", "juice", "water"]


def test_the_memory_of_a_row_of_swaps_grows_with_its_length_and_not_its_square():
    def peak(phrases):
        tracemalloc.start()
        try:
            engine("swaps", swaps=[[f"w{number}q" for number in range(phrases)]])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1000) < 6 * peak(250)
