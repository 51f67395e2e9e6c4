"""An editor or a judge on a server, which may be slow, busy, rude or gone."""

import json
import math
import time

import pytest

from explainers.text.chat.messages import ChatRequest
from explainers.text.chat.server import ServerChat
from tests import tiny
from tests.commands import explain, records, refusal
from tests.evaluation.test_text_metrics import language_model as language_model
from tests.text.servers import completion, serving

TEXTS = ["the film is good", "the cast is good", "the story is good"]


def rewriting(prompt):
    return completion(prompt.replace("good", "awful"))


@pytest.fixture
def command(text, tmp_path):
    table = tiny.write_csv(tmp_path / "in.csv", [(one, "positive") for one in TEXTS])

    def command(server, prompt=("--editor_prompt", "{text}")):
        editor = ["--editor", server.url, "--editor_model", "m", *prompt]
        return [*text, "--input", table, "--output", tmp_path / "out", "--count", 1, "--batch_size", 1, *editor]

    return command


def test_a_run_says_where_texts_go_and_keeps_the_key_to_itself(command, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    statuses = iter([429, 500])
    with serving(lambda prompt: (status, {}) if (status := next(statuses, 0)) else rewriting(prompt)) as server:
        explain(*command(server))
    said = "".join(capsys.readouterr())
    assert [one["counterfactuals"][0]["text"] for one in records(tmp_path / "out")] == [
        one.replace("good", "awful") for one in TEXTS
    ]
    assert f"Texts are sent to {server.url}" in said
    assert "editor got 5 requests" in said
    assert {*server.keys} == {"Bearer sk-secret"}
    assert not any({"n", "seed"} & {*request} for request in server.requests)
    assert "sk-secret" not in said
    assert not any(b"sk-secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_server_that_stops_answering_loses_no_finished_row(command, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    gone = 401, {"error": {"message": "sk-secret has expired"}}
    with serving(lambda prompt: gone if len(server.requests) > 2 else rewriting(prompt)) as server:
        message = refusal(capsys, explain, *command(server))
    assert "does not answer" in message
    assert "sk-secret" not in message
    assert len(records(tmp_path / "out")) == 2
    with serving(rewriting) as server:
        explain(*command(server))
    assert (len(records(tmp_path / "out")), len(server.requests)) == (3, 1)
    assert "editor_prompt" in refusal(capsys, explain, *command(server, ["--editor_prompt", "Flip {text}"]))


def test_the_prompt_has_the_descriptions_and_a_real_text_of_the_target(command, tmp_path):
    train = tiny.write_csv(tmp_path / "train.csv", [("an awful night", "Negative"), ("a lovely night", "positive")])
    with serving(lambda _: completion("")) as server:
        explain(
            *command(server, ["--descriptions", '{"negative": "a complaint"}', "--train_data", train]), "--limit", 1
        )
    prompt = server.requests[0]["messages"][-1]["content"]
    assert "Example of a complaint: an awful night" in prompt
    assert "lovely" not in prompt


@pytest.mark.parametrize(
    "failure",
    [
        lambda: completion("the film is", "length"),
        lambda: completion(None),
        lambda: (400, {"error": {"message": "too long"}}),
        lambda: (200, {"choices": []}),
        lambda: (200, "hello"),
        lambda: time.sleep(3) or completion("late"),
    ],
    ids=["cut off", "no content", "refused", "no choice", "no completion", "slow"],
)
def test_one_failed_request_drops_one_try(failure, monkeypatch):
    monkeypatch.setattr("explainers.text.chat.server.RETRIES", 0)
    with serving(lambda prompt: failure() if prompt == "odd" else completion("fine")) as server:
        chat = ServerChat(server.url, "m", "--editor", timeout=2)
        assert chat.answer([ChatRequest(("odd",), 10), ChatRequest(("usual",), 10)]) == [None, "fine"]
        assert chat.answer([ChatRequest(("odd",), 10)]) == [None]


def test_an_address_with_a_password_is_refused_unprinted(text, capsys):
    flags = ["--text", "good", "--editor", "http://me:secret@127.0.0.1:9/v1", "--editor_model", "m"]
    assert "secret" not in refusal(capsys, explain, *text, *flags)


def test_a_judge_is_read_at_its_first_token_or_else_from_its_words():
    odds = [{"token": token, "logprob": math.log(share)} for token, share in [("Pos", 0.6), (" neg", 0.2), ("I", 0.1)]]
    answers = {
        "odds": completion("Positive", logprobs={"content": [odds[0] | {"top_logprobs": odds}]}),
        "words": completion("It is negative, not positive."),
        "neither": completion("Who knows?"),
    }
    with serving(answers.get) as server:
        chosen = ServerChat(server.url, "m", "--judge", 5).choose(list(answers), ["NEGATIVE", "POSITIVE"])
    assert chosen == [pytest.approx([0.25, 0.75]), [1, 0], [0, 0]]


def test_evaluate_asks_a_language_model_about_each_text_and_sentence(text, tmp_path, encoder, language_model):
    (own := tmp_path / "own.py").write_text('def edit(text, *_):\n    return [text.replace("good", "awful bad")]\n')
    texts = ["--text", "the film is good.", "--text", "it is good. i really like it."]
    explain(*text, *texts, "--editor", f"{own}:edit", "--preset", "convincing", "--output", tmp_path / "out")
    with serving(lambda prompt: completion("Negative." if "awful" in prompt else "Positive.")) as server:
        judge = ["--judge", server.url, "--judge_model", "m", "--judge_prompt", "Negative or positive?"]
        explain("evaluate", tmp_path / "out", *judge, "--embedder", encoder, "--language_model", language_model)
    closest = json.loads((tmp_path / "out" / "metrics.json").read_text())["closest"]
    assert (closest["transfer"], closest["leftover"]) == (1, 0.5)
    assert len((tmp_path / "out" / "judge.jsonl").read_text().splitlines()) == 2
