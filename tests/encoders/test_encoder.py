"""The encoder must give the vectors that sentence-transformers gives, and load nothing unsafe."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from embedlab import EmbedlabError, Encoder
from embedlab.encoders import batching
from embedlab.encoders.int16_linear import Int16Linear
from embedlab.jit.simd import MULTIPLIES_PAIRS

TEXTS = [
    "A cat.",
    "Dogs bark at night in Köln 🐕",
    "word " * 300,
    "東京",
    "A cat.",
    "x y z w v u t",
]


def by_sentence_transformers(model, texts=TEXTS, **options):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(model), device="cpu").encode(texts, **options)


def test_a_real_model(minilm, caplog):
    encoder = Encoder.open(minilm)
    encoded = encoder.encode(TEXTS, cache=False)
    np.testing.assert_allclose(encoded.vectors, by_sentence_transformers(minilm), atol=1e-5)
    assert encoded.truncated == 1
    assert "1 of 6 texts" in caplog.text
    assert len(encoder.files.revision) == 40
    assert Encoder.open(f"{minilm}@{encoder.files.revision}") == encoder


def test_many_texts_on_two_cores(minilm, two_threads, monkeypatch):
    monkeypatch.setattr(batching, "_TOKENS_PER_CORE", 100)
    texts = [f"{number} green bottles " + "fall " * (number % 9) for number in range(60)]
    found = Encoder.open(minilm).encode(texts, cache=False).vectors
    assert (found * by_sentence_transformers(minilm, texts)).sum(axis=1).min() > 0.9999
    assert torch.get_num_threads() == 2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_on_a_gpu(minilm):
    found = Encoder.open(minilm).encode(TEXTS, device="cuda", cache=False).vectors
    np.testing.assert_allclose(found, by_sentence_transformers(minilm), atol=1e-4)


@pytest.mark.skipif(not MULTIPLIES_PAIRS, reason="the processor lacks AVX2")
@pytest.mark.parametrize("rows", [1, 7, 130])
def test_the_integer_layer_never_overflows(rows):
    torch.manual_seed(rows)
    linear = torch.nn.Linear(200, 64, bias=rows > 1).requires_grad_(False)
    inputs = torch.randn(rows, 200) * torch.logspace(-4, 4, rows)[:, None]
    # The largest sums come from parallel rows, and the largest values from a lone one.
    linear.weight[0], linear.weight[1] = inputs[0], torch.eye(200)[3]
    inputs[-1:] = inputs[0] if rows == 1 else -9 * torch.eye(200)[3]
    inputs[1:2] = 0
    bound = 1e-3 * inputs.norm(dim=1)[:, None] * linear.weight.norm(dim=1) + 1e-7
    assert ((Int16Linear(linear)(inputs) - linear(inputs)).abs() <= bound).all()


def test_a_plain_transformer_gets_the_mean(tiny):
    found = Encoder.open(tiny).encode(TEXTS).vectors
    np.testing.assert_allclose(found, by_sentence_transformers(tiny), atol=1e-5)


@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_pooling_with_prompts_and_a_dense_layer(include_prompt, tiny, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    modes = modules.Pooling.POOLING_MODES
    parts = [
        modules.Transformer(str(tiny), max_seq_length=20),
        modules.Pooling(32, modes, include_prompt),
        modules.Dense(32 * len(modes), 9),
        modules.Normalize(),
    ]
    prompts = {"query": "find this: ", "document": "stored: "}
    SentenceTransformer(modules=parts, prompts=prompts).save(str(tmp_path))
    encoder = Encoder.open(tmp_path)
    for name in prompts:
        found = encoder.encode(TEXTS, queries=name == "query").vectors
        expected = by_sentence_transformers(tmp_path, prompt_name=name)
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_cache_is_by_text_prompt_and_revision(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("EMBEDLAB_CACHE", str(tmp_path / "cache"))
    first = Encoder.open(tiny).encode(TEXTS)
    again = Encoder.open(tiny).encode(["new", *TEXTS])
    assert (first.cached, again.cached, again.truncated) == (0, len(TEXTS), 1)
    assert again.vectors[1:].tobytes() == first.vectors.tobytes()
    assert Encoder.open(tiny, prompt="other: ").encode(TEXTS).cached == 0

    changed = shutil.copytree(tiny, tmp_path / "changed")
    assert Encoder.open(changed).encode(TEXTS).cached == len(TEXTS)
    weights = load_file(changed / "model.safetensors")
    save_file({name: 2 * value for name, value in weights.items()}, changed / "model.safetensors")
    assert Encoder.open(changed).encode(TEXTS).cached == 0
    assert not any(b"Dogs" in file.read_bytes() for file in tmp_path.glob("cache/*/*"))


def test_a_damaged_cache_costs_only_time(tiny, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("EMBEDLAB_CACHE", str(tmp_path))
    expected = Encoder.open(tiny).encode(TEXTS).vectors
    next(tmp_path.glob("*/*.sqlite")).write_bytes(b"not a database" * 100)
    assert np.array_equal(Encoder.open(tiny).encode(TEXTS).vectors, expected)
    assert caplog.text.count("are not cached") == 1


def edit_config(**entries):
    def edit(folder):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | entries))

    return edit


def as_pickle(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def own_module(folder):
    (folder / "modules.json").write_text('[{"path": "", "type": "own.Transformer"}]')


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (as_pickle, "no model.safetensors"),
        (edit_config(auto_map={"AutoModel": "own.Transformer"}), "code of its own"),
        (edit_config(attn_implementation="someone/kernel"), "code of its own"),
        (edit_config(num_hidden_layers=2), "its weights lack"),
        (own_module, "made of own.Transformer"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "cannot be loaded"),
    ],
)
def test_what_is_refused(spoil, message, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    spoil(folder)
    with pytest.raises(EmbedlabError, match=message):
        Encoder.open(folder).encode(TEXTS, cache=False)
    assert not (tmp_path / "ran").exists()


def test_without_a_network_the_message_says_how_to_give_a_folder(tmp_path):
    # The cache holds a part of the model, as another program may leave it.
    stored = tmp_path / "models--someone--model"
    (stored / "snapshots" / ("a" * 40)).mkdir(parents=True)
    (stored / "refs").mkdir()
    (stored / "refs" / "main").write_text("a" * 40)
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    for name in ("someone/model", "someone/other"):
        command = [sys.executable, "-c", f"import embedlab; embedlab.Encoder.open({name!r})"]
        error = subprocess.run(command, env=offline, capture_output=True, text=True).stderr
        assert f"hf download {name} --local-dir FOLDER" in error
