"""Which edits are proposed at a word, and how they are spelled."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from explainers.core.runtime.batching import run_together
from explainers.text.edits import english
from explainers.text.edits.drafts import Draft
from explainers.text.edits.sites import fits_beside, sites_of
from explainers.text.edits.words import editable_words
from explainers.text.proposers.fillers import MaskProposer
from explainers.text.proposers.mask_model import ENDINGS, ClozeAnswer, FillerList, MaskModel, Vocabulary
from explainers.text.proposers.proposals import Deletions, Gap, Negations
from explainers.text.scoring.penalties import PenalizingGenerator
from explainers.text.settings import PRESETS


def sites(text, keep=(), grammar=True):
    return sites_of(text, editable_words(text, keep), editable_words(text), grammar)


def site_at(word, text, **more):
    return next(site for site in sites(text, **more) if site.word.text == word)


def spelled(text, edit):
    return edit and Draft(text).adding(edit).text


@pytest.mark.parametrize(
    ("text", "word", "filler", "expected"),
    [
        ("It is an excellent film.", "excellent", "dull", "It is a dull film."),
        ("A great film.", "great", "awful", "An awful film."),
        ("A GREAT FILM", "GREAT", "awful", "AN AWFUL FILM"),
        ('It is a "great" film.', "great", "awful", 'It is an "awful" film.'),
        ("a bad try", "bad", "honest", "an honest try"),
        ("an awful try", "awful", "useful", "a useful try"),
        ("Plan A is good", "is", "appears", "Plan A appears good"),
        ("the actor", "the", "an", "an actor"),
        ("the actor", "the", "a", None),
    ],
)
def test_articles_agree_with_the_new_word(text, word, filler, expected):
    assert spelled(text, site_at(word, text).replacement(filler)) == expected


def test_an_article_that_must_be_kept_rules_out_the_words_that_it_does_not_fit():
    site = site_at("great", "a great film", keep=[r"\ba\b"])
    assert (site.replacement("awful"), site.replacement("dull").new) == (None, "dull")


def test_english_rules_leave_other_languages_alone():
    text = "Il a aimé ce film, mais elle a détesté la fin."
    assert spelled(text, site_at("détesté", text).replacement("adoré")).endswith("elle a adoré la fin.")


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("It is not good.", "not", "It is good."),
        ("Awful acting.", "Awful", "Acting."),
        ("It is an awful film.", "awful", "It is a film."),
        ("It is good.", "good", None),
    ],
)
def test_a_deletion_leaves_no_gap_and_hands_its_capital_on(text, word, expected):
    assert spelled(text, site_at(word, text).deletion()) == expected


def test_an_insertion_replaces_nothing_unless_it_changes_the_article():
    assert site_at("good", "It is good.").insertion("not").old == ""
    assert spelled("an old film", site_at("old", "an old film").insertion("dull")) == "a dull old film"


@given(st.lists(st.sampled_from(["a good", "an awful", "the", "film", "end"]), min_size=1, max_size=6), st.data())
def test_any_edits_that_fit_together_keep_every_article_right_also_when_one_is_undone(parts, data):
    draft = Draft(text := f"it {' '.join(parts)} film")
    for site in data.draw(st.permutations(sites(text))):
        filler = data.draw(st.sampled_from(["odd", "dull"]))
        edit = data.draw(st.sampled_from([site.replacement(filler), site.insertion(filler), site.deletion()]))
        if edit and fits_beside(draft, site.word) and fits_beside(draft, edit):
            draft = draft.adding(edit)
    for one in (draft, *map(draft.undoing, draft.edits)):
        words = one.text.split(" ")
        assert all(words)
        for place, word in enumerate(words):
            assert word not in english.ARTICLES or (word == "an") == (words[place + 1][0] in "aeo")


class Listing:
    """A mask model with one answer to everything."""

    mask, answers = 4, MaskModel.answers
    vocabulary = Vocabulary(dict(enumerate(["worst", "best", "this", "was", "plot"])), {5: "less"})

    def fill(self, clozes):
        tokens = ([5] if cloze.script == ENDINGS else [4] if cloze.after else [0, 1, 2, 3] for cloze in clozes)
        return [ClozeAnswer(FillerList(self.vocabulary, np.array(some), np.ones(len(some))), 1.0) for some in tokens]


def proposed(word, text, preset="default", **settings):
    chosen = replace(PRESETS[preset], **settings)
    proposers = [MaskProposer(Listing(), chosen, [()]), *[Deletions(), Negations()] * chosen.restructure]
    gap = Gap(
        Draft(text),
        replace(site_at(word, text, grammar=chosen.grammar), like_for_like=chosen.like_for_like),
        SimpleNamespace(target=0),
    )
    ((proposal,),) = run_together([PenalizingGenerator(proposers, chosen.grammar).fill([gap])], 1)
    return {spelled(text, option.edit): option.penalty for option in proposal.options}


def test_a_function_word_gives_way_only_to_its_own_kind():
    text = "one of the best films"
    assert [*proposed("the", text, restructure=False)] == ["one of this best films"]
    assert "one of worst best films" in proposed("the", text, "specific")


def test_a_doubled_word_fits_badly():
    misfits = proposed("very", "the very best film")
    assert misfits["the best best film"] > misfits["the worst best film"] + 10


def test_default_also_deletes_inserts_and_negates_and_the_papers_search_does_not():
    text = "it is very good"
    others = {"it is good", "it is worst very good", "it isn't very good"}
    assert others <= {*proposed("very", text), *proposed("is", text)}
    assert others.isdisjoint({*proposed("very", text, "specific"), *proposed("is", text, "specific")})


@pytest.mark.parametrize("pieces", [True, False])
def test_a_filler_can_have_two_pieces(pieces):
    assert ("the plotless film" in proposed("good", "the good film", pieces=pieces)) == pieces


def test_no_space_comes_into_or_leaves_a_script_without_spaces():
    site = site_at("非常", "这部电影非常好看")
    edits = [site.replacement("不太"), site.insertion("不"), site.deletion()]
    assert [spelled(site.text, edit) for edit in edits] == ["这部电影不太好看", "这部电影不非常好看", "这部电影好看"]


def test_a_content_word_gives_way_to_no_function_word():
    assert "this film" not in proposed("good", "good film")
    assert "this film" in proposed("good", "good film", like_for_like=False)
    assert not replace(site_at("good", "good film"), like_for_like=True).takes("whenever")


@pytest.mark.parametrize(
    ("word", "text", "expected"),
    [
        ("DVD", "the DVD is good", "the film is good"),
        ("TV", "TV is good", "Film is good"),
        ("DVD", "THE DVD IS GOOD", "THE FILM IS GOOD"),
        ("STORY", "the STORY is good", "the FILM is good"),
    ],
)
def test_a_filler_takes_a_shouted_words_capitals_but_not_an_acronyms(word, text, expected):
    assert spelled(text, replace(site_at(word, text), like_for_like=True).replacement("film")) == expected
