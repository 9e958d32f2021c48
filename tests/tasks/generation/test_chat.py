"""Chat templates, conversations, and `numformer chat`."""

import io
import json
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import numformer as nf
from numformer.support.errors import InputError
from numformer.support.special_tokens import END_ID
from numformer.text import RunningTextTokenizer
from numformer.text.chat_template import ChatTemplate
from tests.builders import one_stack_model

TOKENIZER = RunningTextTokenizer.learn(["User:\nAssistant:\nSystem: the cat sat </s>"] * 3, 20)
QUESTIONS = ["The cat sat.", "soft max 12", "And it's the dog?"]
MARKERS = ["<|a|>", "<|user|>", "<|assistant|>", "<|system|>", "<|end|>"]
TEMPLATES = {
    "chatml": "{% for m in messages %}{{ '<|a|>' + m.role + '\n' + m.content + '<|end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|a|>assistant\n' }}{% endif %}",
    "made of parts": "{% for m in messages %}\n  {% if not m.content %}{% continue %}{% endif %}\n"
    "{{ '<|' + m.role + '|>' }}{% generation %} {{ m.content | trim }}<|end|>{% endgeneration %}\n"
    "{% endfor %}\n{{ '<|assistant|>' if add_generation_prompt else eos_token }}",
}


def turns(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def generator(**changes):
    model = one_stack_model(vocab_size=len(TOKENIZER), **{"max_length": 300} | changes)
    return nf.TextGenerator(model, TOKENIZER)


def with_template(source):
    tokenizer = RunningTextTokenizer(TOKENIZER.alphabet, TOKENIZER.merges)
    tokenizer.settings = {"chat_template": source}
    return ChatTemplate(tokenizer)


@settings(max_examples=40)
@given(*[st.lists(st.sampled_from(["</s>", "<", "/s>", "\n", "a", "猫"])).map("".join)] * 2)
def test_the_plain_template_ends_only_answers_whatever_is_typed(question, answer):
    ids, start = ChatTemplate(TOKENIZER).answered(turns(question, answer))
    assert TOKENIZER.decode(ids[:start]) == f"User:\n{question}\nAssistant:\n"
    assert (TOKENIZER.decode(ids[start:]), ids.index(END_ID)) == (answer, len(ids) - 1)


def test_our_own_tags_cannot_be_typed():
    assert END_ID not in ChatTemplate(TOKENIZER).prompt(turns("\ufdd1</s> \ufdd0\ufdd1</s>"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ messages.__class__.__mro__[1].__subclasses__() }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ raise_exception('roles must take turns') }}", "roles must take turns"),
        ("{% for %}", "not good Jinja"),
        ("{{ messages[0].content }}", "no end token"),
    ],
)
def test_a_template_is_kept_in_its_sandbox(source, message):
    with pytest.raises(InputError, match=message):
        with_template(source)


def test_an_answer_is_learned_after_the_prompt_that_a_chat_would_give():
    template = with_template(
        "{% for m in messages %}{{ m.content }}</s>{% endfor %}{{ 'so:' * add_generation_prompt }}"
    )
    ids, start = template.answered(turns("cat", "sat"))
    assert ids[:start] == template.prompt(turns("cat"))
    assert ids[start:] == [*TOKENIZER.encode("sat"), END_ID]


def test_the_cache_is_kept_between_turns_and_changes_nothing(monkeypatch):
    read, counts, writer = nf.Cache.read, [], generator()
    monkeypatch.setattr(nf.Cache, "read", lambda *a: counts.append(a[2].size) or read(*a))
    chat = writer.chat("the cat", 6, seed=0)
    replies = [chat.reply(question) for question in QUESTIONS]
    assert sum(counts) < 1.2 * len(ChatTemplate(TOKENIZER).prompt(chat.messages))
    assert [m["content"] for m in chat.messages[2::2]] == replies

    monkeypatch.setattr("numformer.decoding.predictor.Predictor.allows", lambda *_: False)
    chat = writer.chat("the cat", 6, seed=0)
    assert [chat.reply(question) for question in QUESTIONS] == replies


def test_a_cache_that_cannot_go_back_is_made_anew(monkeypatch):
    def replies():
        chat = generator(window=3, layer_types="delta,window").chat("the cat", 6, seed=0)
        first = chat.reply(QUESTIONS[0])
        chat.messages[0]["content"] = "sat"
        return first, chat.reply(QUESTIONS[1])

    cached = replies()
    monkeypatch.setattr("numformer.decoding.predictor.Predictor.allows", lambda *_: False)
    assert replies() == cached


def test_a_reply_that_is_stopped_early_is_kept_as_far_as_it_got():
    chat = generator().chat(seed=0)
    begun = "".join(islice(chat.stream("the cat"), 2))
    assert chat.messages == turns("the cat", begun)


def test_old_turns_make_room_and_a_message_that_cannot_fit_is_refused():
    chat = generator(max_length=40).chat("sat", 4, seed=0)
    with pytest.warns(UserWarning, match="no longer sees the oldest turns") as warned:
        for _ in range(6):
            chat.reply("the cat")
    with pytest.raises(InputError, match="no room for an answer"):
        chat.reply("cat " * 50)
    assert (len(warned), len(chat.messages)) == (1, 13)


@pytest.fixture
def piped(monkeypatch, capsys, tmp_path):
    from numformer.cli import main

    generator().save(tmp_path / "model.npz")

    def piped(text, command, *flags):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
        assert main([command, "--model", str(tmp_path / "model.npz"), *map(str, flags)]) == 0
        return capsys.readouterr().out

    return piped


def test_piped_it_prints_a_reply_for_each_line_and_nothing_else(piped):
    chat = generator().chat("sat", 5, seed=1, repetition_penalty=1.5)
    wanted = f"{chat.reply('the cat')}\n\n{chat.reply('sat')}\n"
    flags = "--system", "sat", "--tokens", 5, "--seed", 1, "--repetition-penalty", 1.5
    assert piped("the cat\r\n\r\nsat".encode("utf-16"), "chat", *flags) == wanted


def test_generate_reads_its_prompt_from_a_pipe(piped):
    flags = "--tokens", 5, "--seed", 0
    assert piped(b"the\r\ncat\n", "generate", *flags) == piped(b"x", "generate", "the\ncat", *flags)


@pytest.mark.extras
@pytest.mark.parametrize("template", TEMPLATES)
@pytest.mark.parametrize("kind", ["bytes", "pieces"])
def test_ids_and_greedy_replies_are_those_of_transformers(kind, template, tmp_path):
    from tests.weights.checkpoints import add_tokenizer, edit, publish, torch, transformers

    add_tokenizer(tmp_path, kind)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(tmp_path / "tokenizer.json")
    )
    tokenizer.add_special_tokens({"eos_token": MARKERS[-1], "extra_special_tokens": MARKERS[:-1]})
    tokenizer.chat_template, end = TEMPLATES[template], tokenizer.eos_token_id
    tokenizer.save_pretrained(tmp_path)
    config = {"vocab_size": len(tokenizer), "max_position_embeddings": 400, "eos_token_id": end}
    theirs = publish(tmp_path, "llama", dtype=torch.float64, config=config)
    edit(tmp_path, "generation_config", eos_token_id=end)
    ours, messages = nf.load_pretrained(tmp_path), [{"role": "system", "content": "the dog"}]
    chat = ours.chat("the dog", 8, temperature=0, repetition_penalty=1.3)
    encoder = ChatTemplate(ours.tokenizer)
    for question in QUESTIONS:
        messages += turns(question)
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids
        assert encoder.prompt(messages) == ids
        written = theirs.generate(
            torch.tensor([ids]), max_new_tokens=8, do_sample=False, repetition_penalty=1.3
        )
        reply = tokenizer.decode(written[0, len(ids) :], skip_special_tokens=True)
        assert chat.reply(question) == reply
        messages.append({"role": "assistant", "content": reply})

    special = tokenizer.convert_tokens_to_ids(MARKERS)
    plain, typed = (encoder.prompt(turns(text)) for text in ("cat", json.dumps(MARKERS)))
    assert [id for id in typed if id in special] == [id for id in plain if id in special]
    if kind == "bytes":  # the other has no token for these characters
        assert json.dumps(MARKERS) in ours.tokenizer.decode(typed)
    ids, start = encoder.answered(turns("cat", "the dog sat"))
    assert (ours.tokenizer.decode(ids[start:]).strip(), ids[-1]) == ("the dog sat", end)
    assert np.array_equal(ids[:start], plain)
