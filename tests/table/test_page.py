from selenium.webdriver.support.ui import WebDriverWait

from explainers import save_results
from tests.browsing import browser, contents, examples_of_each_count, page, sticking_out  # noqa: F401
from tests.table.conftest import ROW, load, loans


def test_the_report_says_which_columns_flip_the_model_and_how(tmp_path, cvc, browser, page):  # noqa: F811
    rows = [ROW | {"hours": hours, "sex": "<img src=x>"} for hours in (30, 33, 35, 37, 38, 55)]
    save_results([*cvc.explain_many(rows, keep=["debt", "grade"]), cvc.explain(ROW, keep="hours")], tmp_path / "out")
    find = page(tmp_path / "out" / "report.html", width=390)
    assert contents(find("#leading-word")) == ["hours"]
    ways = [" ".join(way.split()) for way in contents(find(".ways li"))]
    assert ways[:3] == ["5 up, typically by 12 (the middle half by between 10 and 14)", "1 down, by 935.4", "1 to high"]
    assert "<img src=x>" in contents(find("#list .cells"))[0] and not find("img")
    assert len(examples_of_each_count(browser)) > 5 and not sticking_out(browser, 390)


def words(elements):
    return [" ".join(text.replace("\u2068", "").replace("\u2069", "").split()) for text in contents(elements)]


def test_a_card_reads_as_sentences_and_marks_the_result_that_was_counted(tmp_path, cvc, browser, page):  # noqa: F811
    save_results(cvc.explain_many([ROW | {"hours": 39}], count=2), tmp_path / "out")
    find = page(tmp_path / "out" / "report.html")
    first, second = words(find("#list .changes > div:first-child"))
    assert first == "Change hours from 39 to 47."
    assert second.startswith("Change debt from 1000 to ") and second.endswith(" and grade from mid to high.")
    assert "or else becomes" in contents(find("#list article"))[0]
    assert "a threshold of 0.5" in words(find("#task"))[0]
    counted, other = words(find("#list .caption"))[1:]
    assert "counted in the findings" in counted and "an alternative, not counted" in other


def test_a_median_of_two_lies_between_them_and_every_flip_is_accounted_for(tmp_path, page):  # noqa: F811
    jobs = loans().assign(job=[f"job {number % 12}" for number in range(300)])

    def next_job(rows):
        return ((rows.job.str[4:].astype(int) == rows.age % 12) | (rows.hours > 50)).to_numpy(float)

    cvc, rows = load(next_job, jobs, keep="age"), [ROW | {"age": 25 + step, "job": "job 0"} for step in range(5)]
    hours = [ROW | {"hours": hours, "job": "job 0"} for hours in (39, 20)]
    explanations = [*cvc.explain_many(rows, keep=["age", "hours"]), *cvc.explain_many(hours, keep=["age", "job"])]
    save_results(explanations, tmp_path / "out")
    ways = words(page(tmp_path / "out" / "report.html")(".ways li"))
    assert ways[3:] == ["and 2 more, in 2 other ways", "2 up, typically by 21.5"]


def test_a_search_matches_whole_values_and_a_column_with_its_value(tmp_path, cvc, browser, page):  # noqa: F811
    rows = [ROW | {"sex": sex, "age": age} for sex, age in (("male", 27), ("female", 27), ("female", 272))]
    save_results(cvc.explain_many(rows, ids=["a", "b", "c"]), tmp_path / "out")
    find = page(tmp_path / "out" / "report.html")
    for wanted, ids in (("Male", "a"), ("sex Female", "bc"), ("age 27", "ab"), ("age=272", "c")):
        (box,) = find("input[type=search]")
        box.clear()
        box.send_keys(wanted)
        shown = "#list article > .aside:first-child bdi"
        WebDriverWait(browser, 5).until(lambda _, shown=shown, ids=ids: "".join(contents(find(shown))) == ids)
