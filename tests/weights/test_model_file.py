import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import numformer as nf
from numformer.support.errors import InputError
from numformer.text import Tokenizer
from tests.builders import DATA, small_model, weights_of

FORMAT_1 = DATA / "model-v1.npz"


def rewritten(path, header=(), config=(), **members):
    """Write the format-1 file again, with parts of its header or some arrays replaced."""
    with np.load(FORMAT_1) as file:
        arrays = dict(file)
    contents = json.loads(arrays["header"].tobytes()) | dict(header)
    contents["config"] |= dict(config)
    arrays["header"] = np.frombuffer(json.dumps(contents).encode(), np.uint8)
    np.savez(path, **arrays | members)
    return path


def test_a_format_1_model_still_translates():
    translations = nf.load(FORMAT_1).translate(["The old dog can help a cat."])
    assert translations == ["Der alte Hund kann einer Katze helfen."]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_saving_and_loading_changes_nothing(dtype, tmp_path):
    tokenizer = Tokenizer.learn(["ab ab 你好 \udc80"], 5)
    model = small_model(vocab_size=len(tokenizer), tie_embeddings=True).astype(dtype)
    nf.Translator(model, tokenizer).save(tmp_path / "model.npz")
    loaded = nf.load(tmp_path)
    assert loaded.model.config == model.config
    assert weights_of(loaded.model).tobytes() == weights_of(model).tobytes()
    assert loaded.tokenizer.encode("ab 你\udc80") == tokenizer.encode("ab 你\udc80")


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"header": {"version": 5}}, "newer format 5.*upgrade"),
        ({"header": {"format": "other"}}, "not a numformer model"),
        ({"config": {"d_model": 10**6}}, "limit is 500,000,000"),
        ({"config": {"d_model": 2048}}, "does not hold the weights"),
        ({"config": {"max_length": 10**10}}, "position entries"),
        ({"config": {"num_encoder_layers": 5000}}, "layers"),
        ({"config": {"d_ff": "wide"}}, "corrupt.*d_ff"),
        ({"header": {"tokenizer": {"alphabet": [], "merges": [[0, 999]]}}}, "does not exist"),
        (
            {
                "header": {
                    "tokenizer": {"alphabet": [], "merges": [[i, i] for i in range(258, 400)]}
                }
            },
            "longer than any word",
        ),
    ],
)
def test_a_header_is_checked_before_anything_is_built(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        nf.load(rewritten(tmp_path / "model.npz", **changes))


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    path = rewritten(tmp_path / "model.npz", **{"weights/output.bias": np.array([Trap()])})
    with pytest.raises(InputError, match="not numbers"):
        nf.load(path)
    assert not (tmp_path / "ran").exists()


def test_a_declared_size_is_checked_before_it_is_allocated(tmp_path):
    member = io.BytesIO()
    huge = {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(member, huge)
    with zipfile.ZipFile(rewritten(tmp_path / "model.npz"), "a") as archive:
        archive.writestr("weights/huge.npy", member.getvalue())
    with pytest.raises(InputError, match="impossible shape"):
        nf.load(tmp_path)


@pytest.mark.parametrize(
    "contents, message",
    [
        (FORMAT_1.read_bytes()[:5000], "cut off"),
        (b"", "cut off"),
        (b"some text", "not a numformer model"),
        ((DATA / "torch_pre_norm_tied.npz").read_bytes(), "not a numformer model"),
    ],
    ids=["cut", "empty", "text", "other npz"],
)
def test_other_files_are_explained(contents, message, tmp_path):
    (tmp_path / "model.npz").write_bytes(contents)
    with pytest.raises(InputError, match=message):
        nf.load(tmp_path)


@settings(
    deadline=None,
    derandomize=True,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.integers(0, FORMAT_1.stat().st_size - 1))
def test_a_damaged_byte_is_noticed_or_harmless(tmp_path, place):
    contents = bytearray(FORMAT_1.read_bytes())
    contents[place] ^= 0x55
    (tmp_path / "model.npz").write_bytes(contents)
    try:
        loaded = nf.load(tmp_path)
    except InputError as error:
        assert "cannot load" in str(error)
    else:
        assert np.array_equal(weights_of(loaded.model), weights_of(nf.load(FORMAT_1).model))
