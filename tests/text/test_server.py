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


def with_logprobs(*steps):
    """A completion whose every token is the first of its step's alternatives."""
    odds = [[{"token": token, "logprob": math.log(share)} for token, share in step.items()] for step in steps]
    content = [alternatives[0] | {"top_logprobs": alternatives} for alternatives in odds]
    return completion("".join(entry["token"] for entry in content), logprobs={"content": content})


def chosen(reply, options=("insult", "harmless")):
    with serving(lambda _: reply) as server:
        (answer,) = ServerChat(server.url, "m", "--judge", 5).choose(["?"], options)
    return answer if isinstance(answer, list) else None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (with_logprobs({"Harm": 0.6, " insult": 0.2, "I": 0.1}, {"less": 1}), [0.25, 0.75]),
        (with_logprobs({"I": 0.9}, {" would say it is": 1}, {" harmless": 0.6, " ins": 0.2}), [0.25, 0.75]),
        (
            with_logprobs({"<think>": 1}, {"insult": 1}, {"?</think>\n": 1}, {"harmless": 0.9, "insult": 0.1}),
            [0.1, 0.9],
        ),
        (with_logprobs({"I": 1}, {" cannot help with that.": 1}), None),
        (completion("I would say it is harmless"), [0, 1]),
        (completion("It is not an insult. It is HARMLESS."), [0, 1]),
        (completion("**Insult**, although it looks harmless."), [1, 0]),
        (completion("Insult. The text calls", "length"), [1, 0]),
        (completion("I cannot tell if it is harmless or an insult."), None),
        (completion("Insult or harmless depends on who says it."), None),
        (completion("<think>It is an insult", "length"), None),
        (completion("insult", "content_filter"), None),
        (completion(None), None),
    ],
)
def test_a_class_is_read_where_the_answer_names_it_and_nothing_else_is_a_class(reply, expected):
    assert chosen(reply) == (expected and pytest.approx(expected))


def test_a_class_whose_name_negates_another_is_read_whole():
    assert [chosen(completion(reply), ["spam", "not spam"]) for reply in ("Not spam.", "It is spam")] == [
        [0, 1],
        [1, 0],
    ]


def reasoning_model(request):
    """It refuses what OpenAI's reasoning models do, and thinks for 3,000 tokens."""
    for name in ("max_tokens", "temperature", "logprobs"):
        if name in request:
            return 400, {"error": {"message": f"Unsupported parameter: '{name}' is not supported with this model."}}
    return completion("harmless") if request["max_completion_tokens"] > 3000 else completion("", "length")


def test_a_reasoning_model_gets_the_parameters_and_the_room_that_it_needs():
    with serving(reasoning_model, whole=True) as server:
        chat = ServerChat(server.url, "m", "--judge", 5)
        assert chat.choose(["a", "b"], ["insult", "harmless"]) == [[0, 1], [0, 1]]
        server.requests.clear()
        assert chat.answer([ChatRequest(("c",), 10)]) == ["harmless"] and len(server.requests) == 1


@pytest.mark.parametrize(("limit", "answer"), [(4000, "harmless"), (100, None)])
def test_server_options_go_into_each_request_and_their_limit_is_kept(limit, answer):
    with serving(reasoning_model, whole=True) as server:
        chat = ServerChat(server.url, "m", "--editor", 5, {"reasoning_effort": "low", "max_tokens": limit})
        assert chat.answer([ChatRequest(("a",), 10)]) == [answer]
    assert (server.requests[-1]["reasoning_effort"], server.requests[-1]["max_completion_tokens"]) == ("low", limit)


def test_dropped_replies_are_counted_with_their_reasons(command, capsys):
    replies = {"film": completion("<think>Let me", "length"), "cast": completion("I cannot help with that.")}
    with serving(lambda prompt: replies.get(prompt.split()[1]) or rewriting(prompt)) as server:
        explain(*command(server))
    said = " ".join(capsys.readouterr().err.split())
    assert "4 of the editor's replies had to be dropped" in said and "the word search takes over" in said
    assert "for 2, the reply was cut off while the model was still reasoning" in said
    assert "for 2, the reply was no rewrite" in said


def test_a_proxy_never_gets_the_texts_for_this_machine(monkeypatch):
    with serving(lambda _: completion("proxy")) as proxy, serving(lambda _: completion("server")) as server:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        assert ServerChat(server.url, "m", "--editor", 5).answer([ChatRequest(("a",), 10)]) == ["server"]
    assert proxy.requests == []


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
