"""Each answer of the key is worked again here, from the printed question and with no library."""

import functools
import re
import shlex
from collections import Counter
from html import unescape
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from numformer.classroom.course_file import opened_course
from numformer.classroom.quiz import write_quizzes
from numformer.classroom.quiz_questions import QUESTIONS
from numformer.classroom.roster import Student
from numformer.exercises.syllabus import NUMBERED, exercise_named
from numformer.exercises.syllabus.dealing import Dice
from numformer.support.errors import InputError

ASKERS = {ask.__name__: ask for askers in QUESTIONS.values() for ask in askers}
STUDENTS = [Student("s1", "Ada"), Student("s2")]
WEEK_1 = ("central_differences", "linear", "softmax", "embedding")


@functools.cache
def drawn(name):
    return [ASKERS[name](Dice(str(student))) for student in range(30)]


def asked(question):
    return " ".join([question.text, *(part.task for part in question.parts)])


def answered(question):
    return " ".join(part.answer for part in question.parts)


def numbers_in(html):
    text = re.sub(r"<su[bp]>.*?</su[bp]>|<.*?>", " ", html).replace("−", "-")
    return [float(n) for n in re.findall(r"-?\d+(?:\.\d+)?", re.sub(r",(?=\d)", "", text))]


def arrays_in(html):
    """Each vector and matrix of numbers, in the order in which they are printed."""
    found = re.findall(r"<span>\(([^<]*)\)</span>|<table class='matrix'>(.*?)</table>", html)
    return [
        np.array(numbers_in(row) if row else [numbers_in(r) for r in matrix.split("</tr>")[:-1]])
        for row, matrix in found
    ]


def after(words, question):
    """The number that the question prints after these words."""
    return numbers_in(asked(question).split(words, 1)[1])[0]


def gradient(loss, at):
    at = np.array(at, float)
    nudges = 1e-5 * np.eye(at.size).reshape(at.size, *at.shape)
    return np.reshape([(loss(at + h) - loss(at - h)) / 2e-5 for h in nudges], at.shape)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)


def assert_answers(question, *expected):
    """The answers hold these numbers, in this order, and no others."""
    flat = np.concatenate([np.ravel(array) for array in expected])
    assert numbers_in(answered(question)) == pytest.approx(flat, abs=1e-5)


class Solutions:
    """One for each question, by the name of its function."""

    def chain_rule(question):
        *start, t = (after(f" {name} = ", question) for name in "wxbt")
        d_w, d_x, d_b = gradient(lambda v: ((v[0] * v[1] + v[2]) * v[1] - t) ** 2, start)
        assert_answers(question, d_w, d_b, d_x)

    def finite_differences(question):
        a, b, x = numbers_in(question.text)
        f = np.poly1d([a, 0, -b, 0])
        rough, fine = ((f(x + h) - f(x - h)) / (2 * h) for h in (1, 0.1))
        assert_answers(question, rough, rough - f.deriv()(x), fine)

    def linear_backward(question):
        x, w, d_y = arrays_in(question.text)
        assert_answers(
            question,
            gradient(lambda w: np.sum(d_y * (x @ w)), w),
            gradient(lambda x: np.sum(d_y * (x @ w)), x),
            gradient(lambda b: np.sum(d_y * (x @ w + b)), np.zeros(3)),
        )

    def feed_forward_backward(question):
        x, w_1, w_2, d_y = arrays_in(question.text)

        def loss(x=x, w_1=w_1, w_2=w_2):
            return np.maximum(x @ w_1, 0) @ w_2 @ d_y

        (column,) = np.flatnonzero(~gradient(lambda w: loss(w_1=w), w_1).any(axis=0))
        (row,) = np.flatnonzero(~gradient(lambda w: loss(w_2=w), w_2).any(axis=1))
        assert_answers(question, gradient(loss, x), column + 1, row + 1)

    def softmax_backward(question):
        y, d_y = arrays_in(question.text)
        assert_answers(question, gradient(lambda x: softmax(x) @ d_y, np.log(y)))

    def cross_entropy(question):
        z, target = np.log(arrays_in(question.text)[0]), int(after("has the id", question))
        q, s = np.eye(4)[target], after("s =", question)
        assert_answers(
            question,
            softmax(z)[target],
            gradient(lambda z: -q @ np.log(softmax(z)), z),
            gradient(lambda z: -((1 - s) * q + s / 4) @ np.log(softmax(z)), z),
        )

    def bpe_merges(question):
        *words, new = (f" {' '.join(w)} " for w in re.findall(r"<code>(\w+)", asked(question)))
        merges = []
        for _ in range(2):
            pairs = Counter()
            for word, count in zip(words, numbers_in(question.text), strict=True):
                for pair in pairwise(word.split()):
                    pairs[pair] += count
            ((a, b), most), (_, fewer) = pairs.most_common(2)
            assert most > fewer
            *words, new = (word.replace(f" {a} {b} ", f" {a}{b} ") for word in [*words, new])
            merges.append(f"{a} + {b}")
        assert re.findall(r"<code>(.*?)<", answered(question)) == [*merges, "|".join(new.split())]

    def embedding_backward(question):
        (ids, d_y), c = arrays_in(question.text), after("c =", question)
        ids, wrong = ids.astype(int), np.zeros((4, 2))
        d_table = gradient(lambda table: np.sum(d_y * c * table[ids]), np.zeros((4, 2)))
        wrong[ids] += c * d_y
        (wrong_id,) = np.flatnonzero(abs(wrong - d_table).max(axis=1) > 0.1)
        assert_answers(question, d_table, wrong_id, wrong[wrong_id])

    def layer_norm_row(question):
        def normed(x):
            return (x - x.mean()) / x.std()

        x, d_y = arrays_in(asked(question))
        assert_answers(question, normed(x), gradient(lambda x: normed(x) @ d_y, x))

    def attention_weight(question):
        query, *keys = arrays_in(question.text)
        wanted, hidden = (int(n) - 1 for n in re.findall(r"k<sub>(\d)", asked(question))[3:])
        powers = np.exp(np.array(keys) @ query / 2)
        weights = powers[wanted] / (powers.sum() - np.array([0, powers[hidden]]))
        tops, bottoms, printed = np.reshape(numbers_in(answered(question)), (2, 3)).T
        assert printed == pytest.approx(weights, abs=0.005)
        assert tops / bottoms == pytest.approx(weights, abs=0.005)

    def two_heads(question):
        v_1, v_2, head_1, head_2, d_out = arrays_in(asked(question))

        def output(v_1):
            values = np.array([v_1, v_2])
            return np.concatenate([head_1 @ values[:, :2], head_2 @ values[:, 2:]])

        assert_answers(question, output(v_1), gradient(lambda v: output(v) @ d_out, v_1))

    def shapes(question):
        d, h, v, b, s, t = numbers_in(question.text)
        by_word = {
            "weights": (b, h, t, s),
            "keys": (b, h, s, d / h),
            "queries": (b, h, t, d / h),
            "memory": (b, s, d),
            "logits": (b, t, v),
        }
        words = re.findall("|".join(by_word), asked(question))
        assert_answers(question, *(by_word[word] for word in words))

    def parameter_count(question):
        width, _, hidden = numbers_in(question.text)
        assert_answers(question, 4 * width**2 + 2 * width * hidden + 9 * width + hidden)

    def adam_steps(question):
        w, rate, decay, beta_1, beta_2, _ = numbers_in(question.text)
        m, v, path = 0, 0, []
        for t, g in (numbers_in(part.task) for part in question.parts):
            m, v = beta_1 * m + (1 - beta_1) * g, beta_2 * v + (1 - beta_2) * g**2
            w -= rate * (m / (1 - beta_1**t) / np.sqrt(v / (1 - beta_2**t)) + decay * w)
            path.append(w)
        assert_answers(question, path)

    def greedy_and_beam(question):
        table = np.reshape(numbers_in(question.text), (3, 4))
        whole, order = table[:, :1] * table[:, 1:], np.argsort(-table[:, 0])
        firsts, seconds = re.findall(r"<td>(\w+) ", question.text), ["cat", "dog", "fox"]
        for size, part in zip((1, 2), question.parts, strict=True):
            best = whole[order[:size]].max()
            ((place, second),) = np.argwhere(np.isclose(whole[order[:size]], best))
            assert part.answer == f"“{firsts[order[place]]} {seconds[second]}”, with {best:g}"

    def find_the_bug(question):
        x, w, d_y, returned = arrays_in(question.text)
        d_x, is_on = gradient(lambda x: (x + np.maximum(x @ w, 0)) @ d_y, x), x @ w > 0
        bugs = {"residual": d_x - d_y, "ReLU": d_y + w @ d_y, "transpose": d_y + d_y * is_on @ w}
        (bug,) = (name for name, result in bugs.items() if np.allclose(result, returned, atol=1e-5))
        assert_answers(question, d_x)
        assert bug in question.parts[1].answer and not np.allclose(d_x, returned, atol=1e-5)

    def gpt_block_backward(question):
        norm_1, norm_2, network, *attention, d_y = numbers_in(question.text)

        def loss(m):
            return d_y * (m + network * norm_2 * m)

        d_x = gradient(lambda x: loss(x + sum(slope * norm_1 * x for slope in attention)), 1)
        assert_answers(question, gradient(loss, 1), d_x)

    def sampling(question):
        p = softmax(np.log(arrays_in(question.text)[0]) / after("temperature", question))
        order = np.argsort(-p)
        p[order[int(after("top_k", question)) :]] = 0
        before = np.cumsum(p[order]) - p[order]
        p[order[before / p.sum() >= after("top_p", question)]] = 0
        p /= p.sum()
        fractions = re.findall(r"(\d+)(?:/(\d+))?", question.parts[0].answer)
        assert [int(top) / int(bottom or 1) for top, bottom in fractions] == pytest.approx(p)
        drawn_id = np.argmax(np.cumsum(p) > after("number is", question))
        assert question.parts[1].answer == f"Id {drawn_id}"

    def rotary_positions(question):
        q, k = arrays_in(question.text.split("The query")[1])
        t_q, t_k = map(int, re.findall(r"is at position (\d+)", question.text))

        def product(q, shift=0):
            turn = functools.partial(np.linalg.matrix_power, np.array([[0, -1], [1, 0]]))
            return (turn(t_q + shift) @ q) @ (turn(t_k + shift) @ k)

        d_q = after("d_P =", question) * gradient(product, q)
        assert_answers(question, product(q), d_q, product(q, int(after("move on by", question))))

    def grouped_queries(question):
        heads, groups, width = map(int, numbers_in(question.text))
        d_heads, (layers, tokens) = arrays_in(asked(question)), numbers_in(question.parts[1].task)
        used = np.arange(heads) // (heads // groups)
        d_values = gradient(lambda v: np.sum(v[used] * d_heads), np.zeros((groups, width)))
        assert_answers(question, d_values, 2 * layers * groups * width * tokens)

    def masked_loss(question):
        words = re.search(r"words \((.*?)\)", question.text)[1].split(", ")
        rows = re.findall(r"<td>(\d)</td><td>(\w+)</td><td>yes", question.text)
        z = np.log(arrays_in(question.text))

        def loss(z):
            return -np.mean([np.log(softmax(z)[int(n), words.index(word)]) for n, word in rows])

        assert_answers(question, np.exp(-2 * loss(z)), 2, gradient(loss, z))
        assert after("at position", question) not in [int(n) for n, _ in rows]

    def lora_backward(question):
        x, w, down, up, d_y = arrays_in(question.text)

        def loss(x=x, down=down, up=up):
            return (x @ w + (x @ down) * up) @ d_y

        d_up, d_down = gradient(lambda a: loss(up=a), up), gradient(lambda a: loss(down=a), down)
        assert_answers(question, d_up, d_down, gradient(loss, x))
        assert gradient(lambda a: loss(up=a), 0 * up).any()

    def answer_mask(question):
        prompt, words, *_ = numbers_in(question.text)
        p, d_s = numbers_in(question.parts[1].task)
        d_z = d_s * gradient(lambda z: np.log(softmax(z)[0]), np.log([p, 1 - p]))
        assert_answers(question, prompt - 1, prompt + words - 1, d_z[0])

    def dpo_gradient(question):
        start, now = -np.log(np.array(re.findall(r"1/(\d+)", question.text), float).reshape(2, 2))

        def won(now):
            return softmax(now - start)[0]

        d_now = gradient(lambda now: -np.log(won(now)) / after("mean over", question), now)
        assert_answers(question, won(now) / (1 - won(now)), won(now), d_now)

    def clipped_gradient(question):
        rewards, ratios = arrays_in(question.text)
        advantages = (rewards - rewards.mean()) / rewards.std()

        def loss(logs):
            ratio = np.exp(logs)
            return -np.minimum(ratio * advantages, ratio.clip(0.8, 1.2) * advantages).mean()

        assert_answers(question, advantages, gradient(loss, np.log(ratios)))

    def softmax_in_blocks(question):
        exps, values = arrays_in(question.text)
        d_scores = gradient(
            lambda s: after("output is", question) * softmax(s) @ values, np.log(exps)
        )
        shifted = exps / exps.max()
        sums = shifted.sum(), shifted @ values, softmax(np.log(exps)) @ values
        assert_answers(question, exps[:2].max(), exps.max(), *sums, d_scores[2])

    def routed_token(question):
        exps, outputs = arrays_in(question.text)
        chosen, d_y = exps > exps.min(), after("gradient is", question)

        def mix(scores, outputs):
            return softmax(scores[chosen]) @ outputs[chosen]

        d_outputs = gradient(lambda o: d_y * mix(np.log(exps), o), outputs)
        d_scores = gradient(lambda s: d_y * mix(s, outputs), np.log(exps))
        assert_answers(question, mix(np.log(exps), outputs), *d_outputs, *d_scores)

    def delta_steps(question):
        values, betas, decays = arrays_in(question.text)

        def out(values, betas):
            faded = decays[1] * betas[0] * values[0]
            return faded + betas[1] * (values[1] - faded)

        d_betas = gradient(lambda b: 4 * out(values, b), betas)
        d_values = gradient(lambda v: 4 * out(v, betas), values)
        assert_answers(question, out(values, betas), d_betas[1], d_values[0])

    def patch_estimate(question):
        corrupted, clean = arrays_in(question.text)

        def metric(heads):
            return heads[0] ** 2 * heads[1]

        real = [metric(np.where(one, clean, corrupted)) - metric(corrupted) for one in np.eye(2)]
        assert_answers(question, *gradient(metric, corrupted) * (clean - corrupted), *real)

    def back_through_a_tape(question):
        (x, d_y), w = arrays_in(question.text), np.array([after("w is", question)])
        d_x = gradient(lambda x: d_y @ ((x * w + x) * x), x)
        assert_answers(question, *d_x, *gradient(lambda w: d_y @ ((x * w + x) * x), w))


@pytest.mark.parametrize("name", ASKERS)
def test_the_key_is_right(name):
    for question in drawn(name):
        getattr(Solutions, name)(question)


@pytest.mark.parametrize("name", ASKERS)
def test_the_numbers_need_no_calculator(name):
    for question in drawn(name):
        steps = [step for part in question.parts for step in part.steps]
        for value in numbers_in(" ".join([asked(question), *steps, answered(question)])):
            assert abs(value) < 10_000 and round(value, 2) == value, question


@pytest.mark.parametrize("name", ASKERS)
def test_students_have_different_answers_for_the_same_points(name):
    answers = Counter(map(answered, drawn(name)))
    assert len(answers) >= 6 and max(answers.values()) <= 10
    assert len({question.points for question in drawn(name)}) == 1


def test_every_chapter_with_an_exercise_has_a_question():
    assert set(QUESTIONS) == {exercise_named(name).chapter for name in NUMBERED} | {16}


@pytest.fixture
def quiz(tmp_path):
    """Writes a quiz in a new folder. Returns the questions, and the text of each file."""

    def quiz(*exercises, title="Week 1", students=STUDENTS, **options):
        lines = ["[course]", "format = 2", f"title = {title}", "seed = spring", "[points]"]
        lines += [f"{name} = 1" for name in exercises or WEEK_1]
        (path := tmp_path / "course.ini").write_text("\n".join(lines), encoding="utf-8")
        out = tmp_path / f"quiz{len(list(tmp_path.iterdir()))}"
        with opened_course(path) as course:
            questions = write_quizzes(course, students, out, **options)
        return questions, {p.name: p.read_text(encoding="utf-8") for p in out.rglob("*.*")}

    return quiz


def test_a_quiz_follows_the_chapters_of_its_course(quiz):
    questions, files = quiz()
    assert [question.chapter for question in questions] == [2, 2, 3, 3, 4, 4, 5, 5]
    assert not re.search(r"(?i)attention|query|\bheads?\b|norm\b|encoder", "".join(files.values()))
    assert [question.chapter for question in quiz("lora", "bug_hunt_1")[0]] == [12, 17]
    assert [question.chapter for question in quiz(chapters=[16, 7, 16])[0]] == [7, 16]


def test_a_question_has_the_same_numbers_in_any_quiz(quiz):
    assert quiz(secret="word", chapters=[5])[0] == quiz(secret="word")[0][-2:]


def test_a_quiz_that_was_handed_out_can_be_printed_again(quiz):
    questions, _ = quiz(secret="word", chapters=[4, 6, 7, 9])
    questions = [question for question in questions if question.title != "Cross-entropy"]
    assert [numbers_in(answered(question)) for question in questions] == [
        [1.53, -0.58, -0.95],
        [0, 0.5, 1.5, -0.5, -1.5, -1, -1.75, 1.75, -0.25, 1.25],
        [1, 4.09, 0.24, 1, 1.37, 0.73],
        [7, 3, 4, 9, 7, 3, 4, 2, 7, 2, 27],
        [1184],
    ]


@pytest.mark.parametrize("chapters", [[], [13], [2, 99], [0], [-1]])
def test_without_questions_nothing_is_written(tmp_path, chapters):
    own = SimpleNamespace(points={"conv1d": 5}, exercise=lambda name: SimpleNamespace(chapter=0))
    with pytest.raises(InputError, match="--chapters.* 2, 3, .* 12, 14, 15, 16, 17"):
        write_quizzes(own, STUDENTS, tmp_path / "out", chapters=chapters)
    assert not (tmp_path / "out").exists()


def test_the_points_add_up_and_only_the_key_has_answers(quiz):
    questions, files = quiz(chapters=list(QUESTIONS))
    total = sum(question.points for question in questions)
    assert f"Score: ______ / {total}." in files["s1.html"]
    for pattern in (r"\[(\d+) points?\]", r"____ / (\d+)</span>"):
        assert sum(map(int, re.findall(pattern, files["s1.html"]))) == total
    assert files["key.html"].count("<span>[1]</span>") == total * len(STUDENTS)
    assert [name for name, text in files.items() if "class='answer'" in text] == ["key.html"]
    printed = [unescape(files[name]).replace("\xa0", " ") for name in ("s1.html", "s2.html")]
    assert [questions[0].text in sheet for sheet in printed] == [True, False]


@pytest.mark.parametrize("given", ["", " \t", "sesame", "-it's <b> & 李"])
def test_the_secret_is_kept_with_the_key_and_prints_the_same_quiz_again(quiz, given):
    _, files = quiz(secret=given)
    secret = files["secret.txt"].removesuffix("\n")
    assert secret == given if given.strip() else len(secret) >= 16
    holders = [name for name, text in files.items() if secret in unescape(text)]
    assert sorted(holders) == ["key.html", "secret.txt"]
    flags = shlex.split(unescape(re.search(r"<code>(--secret.*?)<", files["key.html"])[1]))
    assert flags == [f"--secret={secret}", "--chapters", "2", "3", "4", "5"]
    assert quiz(secret=secret)[1] == files
    assert quiz()[1]["all.html"] != files["all.html"]


def test_names_are_escaped_and_ids_stay_inside_the_folder(quiz):
    students = [Student("<script>", "<script>李"), Student("../s2", "B")]
    _, files = quiz(title="<script>", students=students, secret="<script>")
    assert sorted(files) == ["_s2.html", "_script_.html", "all.html", "key.html", "secret.txt"]
    assert "&lt;script&gt;李" in files["_script_.html"]
    assert [name for name, text in files.items() if "<script>" in text] == ["secret.txt"]
