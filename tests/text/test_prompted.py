"""A language model with a prompt as the classifier, on a server or on this machine."""

import json
import threading
from collections import Counter

import pytest
import torch
import transformers

from explainers import TextAudit, UserError
from explainers.core.runtime.hardware import Hardware
from explainers.text.chat.local import LocalChat
from explainers.text.chat.messages import ChatRequest
from explainers.text.scoring.surrogate import PROBES
from tests import tiny
from tests.commands import explain, records, refusal
from tests.text.servers import completion, serving
from tests.text.test_editor import chat_model as chat_model

QUESTION = "Is it negative or positive?"
TEXTS = ["the film is good", "She saw a bad story", "the cast is good"]


def verdict(text):
    score = sum((word in tiny.PRAISE) - (word in tiny.BLAME) for word in text.split())
    return "positive" if score > 0 else "negative"


def classifying(prompt):
    return completion(f"I would say that it is {verdict(prompt.removesuffix(QUESTION))}.")


def prompts(server):
    return [request["messages"][-1]["content"] for request in server.requests]


def flags(server):
    model = ["--classifier", server.url, "--classifier_model", "m", "--classifier_prompt", QUESTION]
    return [*model, "--labels", "negative", "positive"]


@pytest.fixture
def table(tmp_path):
    return tiny.write_csv(tmp_path / "in.csv", [(text, verdict(text)) for text in TEXTS])


@pytest.fixture
def command(encoder, table, tmp_path):
    models = ["--mask_model", encoder, "--embedder", encoder, "--precision", 32]
    return ["text", *models, "--input", table, "--output", tmp_path / "out"]


def test_a_server_is_explained_frugally_and_never_asked_twice(command, tmp_path, capsys):
    with serving(classifying) as server:
        explain(*command, *flags(server), "--limit", 2)
        assert f"at most {PROBES + 2 * 150} queries" in capsys.readouterr().err
        (tmp_path / "out" / "explanations.jsonl").write_text("")
        explain(*command, *flags(server))
        assert "--classifier_prompt" in refusal(capsys, explain, *command, *flags(server), "--classifier_prompt", "So?")
    found = records(tmp_path / "out")
    assert [verdict(record["counterfactuals"][0]["text"]) for record in found] == [record["target"] for record in found]
    assert set(Counter(prompts(server)).values()) == {1}
    assert len(server.requests) <= PROBES + sum(record["queries"] for record in found) and PROBES <= 300
    assert "preset: frugal" in (tmp_path / "out" / "config.yaml").read_text()


def test_a_refusal_is_an_error_of_its_query_and_never_a_class(load):
    def touchy(prompt):
        return completion("I cannot help with that.") if "bad" in prompt else classifying(prompt)

    with serving(touchy) as server:
        options = {"classifier_model": "m", "classifier_prompt": QUESTION, "labels": ["negative", "positive"]}
        found, refused = load(server.url, **options, early_stop=500).explain_many(TEXTS[:2])
    assert verdict(text := found.counterfactuals[0].text) == "negative" and "bad" not in text
    assert (refused.status, refused.prediction) == ("skipped", None) and "cannot help" in refused.reason
    assert set(Counter(prompts(server)).values()) == {1}


def test_a_gate_asks_afresh_and_fails_on_a_refusal(table, tmp_path, capsys):
    audit = ["audit", "--input", table, "--checks", "gender", "--output", tmp_path / "audit", "--fail_above", 0.5]
    with serving(classifying) as server:
        explain(*audit, *flags(server))
        assert "at most 4 queries" in capsys.readouterr().err and len(server.requests) == 4
        server.answer = lambda prompt: completion("No.") if prompt.startswith("He") else classifying(prompt)
        with pytest.raises(SystemExit) as stop:
            explain(*audit, *flags(server))
    assert (stop.value.code, len(server.requests)) == (1, 8)


def test_requests_go_out_together():
    together = threading.Barrier(3, timeout=20)
    with serving(lambda prompt: (together.wait(), classifying(prompt))[1]) as server:
        options = {"classifier_model": "m", "classifier_prompt": QUESTION, "labels": ["negative", "positive"]}
        audit = TextAudit.load(server.url, checks=["places"], **options)
        assert [record.prediction for record in audit.audit_many(TEXTS)] == list(map(verdict, TEXTS))


def test_compare_counts_a_refusal_as_no_answer(text, tmp_path):
    explain(*text, "--text", TEXTS[0], "--text", TEXTS[2], "--count", 1, "--output", tmp_path / "out")
    with serving(
        lambda prompt: completion("No.") if "cast" in prompt or "film" in prompt else classifying(prompt)
    ) as server:
        explain("compare", tmp_path / "out", *flags(server), "--output", tmp_path / "compared")
    compared = json.loads((tmp_path / "compared" / "comparison.json").read_text())
    assert (compared["unanswered"], compared["mended"], compared["still_flipped"]) == (2, 0, 0)


def test_a_language_model_without_a_prompt_is_refused_by_the_flags_name(chat_model, capsys):
    for classifier in (chat_model, "http://127.0.0.1:9/v1"):
        assert "--classifier_prompt" in refusal(capsys, explain, "text", "--text", "good", "--classifier", classifier)
    prompted = ["--text", "good", "--classifier", chat_model, "--classifier_prompt", QUESTION]
    assert "--labels" in refusal(capsys, explain, "audit", *prompted)


def scripted(folder, template, script):
    """A local model that writes the script's words, after which it stops."""
    tokenizer = tiny.byte_level_tokenizer(folder)
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    tokenizer.add_tokens(["harmless", "insult"])
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }} {% endfor %}" + template
    config = tiny.config("llama", tokenizer, eos_token_id=tokenizer.eos_token_id)
    config.max_position_embeddings = 200
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    chat, ids = LocalChat(folder, "--judge", Hardware("cpu", 32)), tokenizer.encode(script)[1:]
    position = 0

    def write(_module, _arguments, inputs, output):
        nonlocal position
        position = 0 if inputs["input_ids"].shape[1] > 1 or not position else position
        output.logits[:, -1] = 20 * torch.eye(len(tokenizer))[ids[position]]
        position += 1

    chat.model.register_forward_hook(write, with_kwargs=True)
    chat._shared_prefix = lambda _: ([], {})
    return chat


@pytest.mark.parametrize(
    ("template", "script", "expected"),
    [
        ("", "harmless", [0, 1]),
        ("", "I would say harmless", [0, 1]),
        ("<think>\n", "insult? No.</think> harmless", [0, 1]),
        ("{# </think> #}", "<think>insult? No.</think> harmless", [0, 1]),
        ("<think>\n", "insult, perhaps", None),
        ("", "I cannot say", None),
    ],
)
def test_a_local_answer_is_read_after_its_reasoning(tmp_path, template, script, expected):
    (answer,) = scripted(tmp_path, template, script).choose(["Which is it?"], ["insult", "harmless"])
    assert answer == pytest.approx(expected, abs=1e-6) if expected else isinstance(answer, UserError)


def test_a_local_editor_starts_after_the_reasoning_that_its_template_opens(tmp_path):
    assert scripted(tmp_path, "<think>\n", "a bad film").answer([ChatRequest(("a good film",), 30)]) == ["a bad film"]
