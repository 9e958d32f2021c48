"""`numformer translate`, `evaluate` and `attention`, with the packaged model."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

import numformer as nf
from numformer.cli import main
from numformer.text.reading.streaming import arriving_lines
from tests.builders import ROOT, start_command

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_each_line_is_answered_before_the_next_in_utf8_in_any_locale():
    with start_command("translate", environment=ASCII_LOCALE) as process:
        answers = []
        for line in ["Two men.", "", "A girl in a café.\u2028\r"]:
            process.stdin.write(f"{line}\n".encode())
            process.stdin.flush()
            answers.append(process.stdout.readline().decode().replace(os.linesep, "\n"))
        assert process.communicate() == (b"", b"")
    assert answers[:2] == ["Zwei Männer.\n", "\n"]
    assert answers[2] == nf.load().translate(["A girl in a café."])[0] + "\n"


@pytest.mark.parametrize("command", ["translate", "evaluate no-such-file", "attention Hello"])
def test_a_beam_past_the_limit_is_refused_before_anything_is_read(command, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), "--beam-size", "1001"])
    assert "the limit is 1,000" in capsys.readouterr().err


def test_a_sentence_that_is_too_long_is_refused_before_any_work(command):
    Path("in.txt").write_text("A dog.\n" * 600 + "dog " * 300)
    status, said = command("translate", "--input", "in.txt", "--output", "out.txt")
    assert status == 1 and "too long" in said and os.listdir() == ["in.txt"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_survive_being_cut_between_blocks(encoding):
    lines = ["é" * 999, "", "你好\x85"] * 40
    blocks = list(arriving_lines(io.BytesIO("\n".join(lines).encode(encoding))))
    assert len(blocks) > 1 and sum(blocks, []) == lines


def test_piped_bytes_that_are_not_utf8_are_refused():
    with pytest.raises(ValueError, match="--input"):
        list(arriving_lines(io.BytesIO(b"a\xff\nb\n")))


def test_evaluate_prints_both_scores_with_signatures(tmp_path, capsys):
    (tmp_path / "test").write_text("A man rides a bike.\tEin Mann fährt Fahrrad.\n", "utf-8")
    assert main(["evaluate", str(tmp_path / "test")]) == 0
    bleu, chrf, exact = (line.split() for line in capsys.readouterr().out.splitlines())
    assert exact[:5] == ["Exactly", "right:", "1", "of", "1"]
    assert bleu[0] == "BLEU" and "tok:13a" in bleu[2]
    assert chrf[0] == "chrF" and float(chrf[1]) > 50 and "version:" in chrf[2]


@pytest.mark.parametrize("kind", ["cross", "decoder"])
def test_attention_draws_a_picture(kind, tmp_path, capsys):
    assert main(["attention", "Two men.", "--kind", kind, "--out", str(tmp_path / "a.png")]) == 0
    assert capsys.readouterr().out == "Zwei Männer.\n"
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["translate", "--model", "nowhere", "Hi."], "no model at nowhere"),
        (["translate", "--output", "nowhere/a.txt", "Hi."], "nowhere"),
        (["translate", "--input", "a.txt", "Hi."], "not both"),
        (["evaluate", "nothing.tsv"], "cannot read nothing.tsv"),
        (["attention", " ", "--out", "a.png"], "blank"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message, capsys):
    assert main(arguments) == 1
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and message in err


def test_translating_loads_no_heavy_library():
    code = "import sys, numformer.cli as c; c.main(['translate', 'Hi.']); print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, check=True)
    modules = set(result.stdout.decode().split())
    assert "numpy" in modules and not modules & {
        "chardet",
        "matplotlib",
        "sacrebleu",
        "torch",
        "tqdm",
    }


def test_a_lone_carriage_return_ends_a_line_only_where_no_line_feed_does():
    for text, lines in [("a\rb\r", ["a", "b"]), ("a\rb\r\nc", ["a\rb", "c"])]:
        arrived = sum(arriving_lines(io.BytesIO(text.encode())), [])
        assert [line.strip() for line in arrived] == lines


@pytest.mark.parametrize("encoding, line_end", [("utf-16", "\r\n"), ("utf-8", "\r")])
def test_files_go_in_and_out_with_no_pipe(encoding, line_end, tmp_path, capsys):
    source, target = tmp_path / "in.txt", tmp_path / "out.txt"
    source.write_bytes(line_end.join(["Two men.", "", "Two\u00a0men.", ""]).encode(encoding))
    assert main(["translate", "--input", str(source), "--output", str(target)]) == 0
    assert target.read_bytes() == "Zwei Männer.\n\nZwei Männer.\n".encode()
    assert main(["translate", "--input", str(target), "--output", str(target)]) == 1
    assert not capsys.readouterr().out and target.read_bytes().startswith(b"Zwei")


@pytest.mark.skipif(sys.platform == "win32", reason="links and named pipes are Unix's")
def test_writing_leaves_a_link_a_pipe_and_a_model_what_they_are(tmp_path):
    link, real, pipe, model = (tmp_path / name for name in ("link", "real", "pipe", "model.npz"))
    link.symlink_to(real), os.mkfifo(pipe), model.write_text("weights")
    assert main(["translate", "--output", str(link), "Two men."]) == 0
    assert link.is_symlink() and real.read_bytes().startswith(b"Zwei")
    assert main(["translate", "--output", str(model), "Two men."]) == 1
    nf.save(link, nf.Linear(2, 2))
    with pytest.raises(ValueError, match="no ordinary file"):
        nf.save(pipe, nf.Linear(2, 2))
    assert link.is_symlink() and pipe.is_fifo() and model.read_text() == "weights"
