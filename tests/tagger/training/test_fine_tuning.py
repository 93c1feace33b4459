"""A pretrained transformer under the tagger: every layer, long sentences, saving and resuming."""

import json

import numpy as np
import pytest
import torch

from embedlab import tagger
from embedlab.encoders.files import ModelFiles
from embedlab.encoders.transformer import Transformer
from embedlab.tagger.model import word_encoder
from embedlab.tagger.model.word_encoder import WordEncoder
from tests.tagger.corpora import sentences, toy_corpus, write_splits

BRIEF = {"dim": 16, "epochs": 3, "learning_rate": 0.02, "min_batch_size": 4, "max_batch_size": 4}


def test_a_real_encoder_knows_names_that_training_never_saw(minilm):
    def about(name, kind):
        return tagger.Example(["i", "like", name], {"ner": ["O", "O", kind]})

    seen = {"B-LOC": "paris rome london berlin madrid tokyo", "O": "bread milk soup rice tea cake"}
    corpus = tagger.Corpus([about(name, kind) for kind in seen for name in seen[kind].split()] * 4)
    model = tagger.train(corpus, tagger.TrainSettings(encoder=minilm, epochs=6))
    found = model.entities_many(f"i like {name}" for name in ("vienna", "cheese", "oslo", "pasta"))
    assert list(map(len, found)) == [1, 0, 1, 0]


def test_every_layer_trains_and_the_folder_needs_nothing_else(tiny, toy_treebank, tmp_path):
    corpus = tagger.read_corpus(toy_treebank)
    layers = ["upos", "xpos", "feats", "lemma", "parse", "segments"]
    settings = tagger.TrainSettings(encoder=tiny, layers=layers, **BRIEF | {"epochs": 8})
    model = tagger.train(corpus, settings)
    scores = tagger.evaluate(model, corpus.test, raw=True)
    assert min((scores.with_trained or scores).headline().values()) > 0.8
    model.save(tmp_path / "m")
    files = (file for file in (tmp_path / "m").rglob("*.json"))
    assert not [file for file in files if str(tiny.parent) in file.read_text("utf-8")]
    manifest = json.loads((tmp_path / "m/manifest.json").read_text())
    assert manifest["encoder_revision"] == ModelFiles.find(tiny).revision

    # A word that the tokenizer erases, one that spells a special token, and a very long sentence.
    words = ["the", "\u200b", "[SEP]", "x" * 5000, *corpus.test[0].words * 60]
    loaded = tagger.load(tmp_path / "m")
    assert loaded.tag(words) == model.tag(words) == model.tag_many([["a"], words, []])[1]
    assert all(len(tags) == len(words) for tags in loaded.tag(words).values())
    rates = "learning_rate", "feature_learning_rate", "encoder_learning_rate"
    still = dict.fromkeys(rates, 1e-12)
    again = tagger.train(corpus, tagger.TrainSettings(epochs=1, **still), init_from=loaded)
    assert again.tag(words) == model.tag(words)


def test_windows_read_each_word_in_place_and_with_context(tiny):
    encoder = WordEncoder(Transformer.load(ModelFiles.find(tiny)), 4)
    tokenizer, rng = encoder.transformer.tokenizer, np.random.default_rng(0)
    texts = [list(rng.choice(["a", "unbelievably", "x7q"], size)) for size in (1, 30, 62, 200)]
    rows, row_of, column_of = encoder._windows(texts)
    assert max(map(len, rows)) == 64
    words = [(word, place, len(words)) for words in texts for place, word in enumerate(words)]
    for index, (word, place, size) in enumerate(words):
        ids = tokenizer(word, add_special_tokens=False)["input_ids"]
        assert [rows[r][c] for r, c in zip(row_of[:, index], column_of[:, index], strict=True)] == [
            ids[0],
            ids[-1],
        ]
        assert column_of[0, index] > min(place, 10)
        assert len(rows[row_of[1, index]]) - column_of[1, index] > min(size - place, 10)
    with torch.no_grad():
        np.testing.assert_allclose(encoder.encode(texts), encoder(texts, torch.ones(1)), atol=0.02)


def test_only_the_upper_layers_change_and_a_resumed_training_is_the_same(minilm, tmp_path):
    class Interrupt:
        def progress(self, task, done, total):
            if done > total / 2:
                raise KeyboardInterrupt

        def metrics(self, values, step):
            pass

    corpus = tagger.Corpus(sentences(8))
    settings = tagger.TrainSettings(encoder=minilm, frozen_layers=5, checkpoint_seconds=0, **BRIEF)
    with pytest.raises(KeyboardInterrupt):
        tagger.train(corpus, settings, reporter=Interrupt(), checkpoints=tmp_path)
    resumed, whole = (
        tagger.train(corpus, settings, checkpoints=folder).encoder.network.state_dict()
        for folder in (tmp_path, None)
    )
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)
    before = Transformer.load(ModelFiles.find(minilm)).network.state_dict()
    changed = {name for name in whole if not torch.equal(before[name], whole[name])}
    assert changed and all("layer.5." in name for name in changed)


def test_bfloat16_learns_too(tiny, monkeypatch):
    monkeypatch.setattr(word_encoder, "_has_bfloat16", lambda device: True)
    model = tagger.train(toy_corpus(60), tagger.TrainSettings(encoder=tiny, **BRIEF))
    assert model.tag(["the", "dog", "see", "Rome", "."])["ner"][3] == "B-LOC"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_on_a_gpu(tiny):
    model = tagger.train(toy_corpus(60), tagger.TrainSettings(encoder=tiny, device="cuda", **BRIEF))
    assert model.tag(["the", "dog", "see", "Rome", "."])["ner"][3] == "B-LOC"


def test_the_run_has_the_encoders_own_defaults(tiny, embedlab, client, workdir):
    write_splits(workdir / "c", toy_corpus(20))
    run_id = embedlab("tagger train c --epochs 1 --out m --json --encoder", tiny).json["run_id"]
    logged = client.get_run(run_id).data.params
    saved = json.loads((workdir / "m/manifest.json").read_text())
    for key in ("dim", "dropout", "learning_rate", "encoder_learning_rate"):
        assert (
            logged[key] == str(saved["settings"][key]) != str(getattr(tagger.TrainSettings(), key))
        )
    assert logged["encoder_revision"] == saved["encoder_revision"]
    assert "only with an `encoder`" in embedlab("tagger train c -S frozen_layers=1 --out m").err
