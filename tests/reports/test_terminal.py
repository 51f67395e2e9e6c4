import pytest

from explainers import Edit, TextCounterfactual
from explainers.reports.terminal import marked


@pytest.mark.parametrize(
    ("edit", "shown"),
    [
        (Edit(2, 7, "great", "bad"), "a [great → bad] actor"),
        (Edit(2, 2, "", "less "), "a [ → less] great actor"),
        (Edit(0, 8, "a great ", "an "), "[a great → an] actor"),
        (Edit(2, 8, "great ", ""), "a [great → ] actor"),
    ],
)
def test_the_space_that_goes_with_a_word_stands_outside_the_mark(edit, shown):
    assert marked("a great actor", TextCounterfactual("", 0.9, (edit,))).plain == shown
