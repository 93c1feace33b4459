"""The labelling loop: what to label next, the tools' files, and going on from a tagger."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from embedlab import EmbedlabError, Vectors, tagger
from embedlab.tagger.data.entities import spans
from tests.pipeline.projects import commit, write_params
from tests.tagger.corpora import documents, read_whole, sentences, toy_corpus, write_jsonl

STILL = {"epochs": 1, "learning_rate": 1e-12, "feature_learning_rate": 1e-12}


def test_doubtful_texts_come_first_without_duplicates(toy_tagger):
    easy = [" ".join(example.words) + " the bird ." for example in sentences(9, seed=7)]
    hard = "Zed Quux York Rome Smith see City Ann Wobble New like Bob Rome Zork ."
    trained = " ".join(toy_corpus().train[0].words)
    held_out = " ".join(toy_corpus().test[0].words)
    pool = [*easy, trained, held_out, hard, hard.replace("Zork", "Zorb"), "", hard + " 7"]
    chosen = [each.text for each in tagger.suggest(toy_tagger, pool, 100)]
    assert chosen[0].startswith("Zed")
    assert sum(text.startswith("Zed") for text in chosen) == 1
    assert {trained, held_out, ""}.isdisjoint(chosen)
    assert len(tagger.suggest(toy_tagger, pool, 2)) == 2


def test_the_tools_files_hold_the_models_spans(toy_folder, toy_tagger, embedlab):
    text = "🐕🐕 the dog see Rome . Bob Smith like the bird ."
    write_jsonl(Path("new.jsonl"), [{"id": 7, "text": text}])
    assert embedlab("tagger suggest -n 5", toy_folder, "new.jsonl").status == 0
    expected = [(each.text, each.label) for each in toy_tagger.entities(text)]
    assert ("Rome", "LOC") in expected

    record = json.loads(Path("suggestions/doccano.jsonl").read_text("utf-8"))
    units = text.encode("utf-16-le")  # doccano counts as JavaScript does.
    assert [
        (units[2 * a : 2 * b].decode("utf-16-le"), c) for a, b, c in record["label"]
    ] == expected

    (task,) = json.loads(Path("suggestions/label_studio.json").read_text("utf-8"))
    assert task["data"] == {"text": text, "source_id": "7"}
    task["annotations"] = task.pop("predictions")  # This is what accepting them does.
    Path("studio.json").write_text(json.dumps([task]))
    for exported in ("studio.json", "suggestions/doccano.jsonl"):
        examples = read_whole(Path(exported))
        found = [
            (" ".join(e.words[s.start : s.stop]), s.kind)
            for e in examples
            for s in spans(e.tags["ner"])
        ]
        assert found == expected
    config = ElementTree.parse("suggestions/label_studio.xml")
    assert {label.get("value") for label in config.iter("Label")} == {"PER", "LOC"}


def test_a_warm_start_begins_where_the_earlier_tagger_ended(toy_parser, toy_treebank):
    corpus = tagger.read_corpus(toy_treebank)
    first = corpus.train[0]
    renamed = first.with_tags(
        upos=["AAA", *first.tags["upos"][1:]],
        lemma=[None, *first.tags["lemma"][1:]],
        deprel=["aaa" if head else "root" for head in first.tags["head"]],
    )
    more = tagger.Corpus([tagger.Example(["Zork", *first.words[1:]], renamed.tags)])
    model = tagger.train(more, tagger.TrainSettings(**STILL), init_from=toy_parser)
    assert "AAA" in model.labels["upos"] and "aaa" in model.labels["deprel"]
    text = " ".join(["Zork", *(word for example in corpus.test for word in example.words)])
    assert model.annotate(text) == toy_parser.annotate(text)
    assert set(toy_parser.words) < set(model.words)
    assert tagger.evaluate(model, corpus.train).trained_sentences == len(corpus.train)


def test_a_warm_start_keeps_pretrained_vectors():
    words = ["dog", "Rome", "unseen"]
    vectors = Vectors(words, np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32))
    earlier = tagger.train(toy_corpus(30), tagger.TrainSettings(dim=8, epochs=2), vectors=vectors)
    model = tagger.train(toy_corpus(40), tagger.TrainSettings(**STILL), init_from=earlier)
    np.testing.assert_allclose(model.vectors(words), earlier.vectors(words), atol=1e-5)


def test_a_warm_start_learns_a_new_type(toy_tagger, caplog):
    def with_birds(example):
        pairs = zip(example.words, example.tags["ner"], strict=True)
        return example.with_tags(ner=["B-BIRD" if word == "bird" else tag for word, tag in pairs])

    corpus = tagger.Corpus([with_birds(example) for example in sentences(200, seed=3)])
    model = tagger.train(corpus, init_from=toy_tagger)
    assert [each.label for each in model.entities("Ann see the bird .")] == ["PER", "BIRD"]

    only_upos = tagger.Corpus([tagger.Example(["the"], {"upos": ["DET"]})])
    with pytest.raises(EmbedlabError, match="`init_from` has xpos, but"):
        tagger.train(only_upos, init_from=toy_tagger)
    with pytest.raises(EmbedlabError, match="`init_from` has `dim: 32`"):
        tagger.train(corpus, tagger.TrainSettings(dim=8), init_from=toy_tagger)


def test_distilling_leaves_out_dev_and_test(toy_tagger):
    def long(example):
        ending = ["and", "so", "did", "every", "other", "one", "there", "."]
        return tagger.Example([*example.words[:-1], *ending])

    corpus = tagger.Corpus(sentences(5, seed=4), test=[long(sentences(1, seed=9)[0])])
    held_out = " ".join(corpus.test[0].words)
    texts = [" ".join(example.words) for example in sentences(300, seed=8)]
    copies = [held_out.upper(), held_out[4:-9], "the dog and " * 30 + held_out]
    student = tagger.distil(toy_tagger, [*texts, *copies], corpus, tagger.TrainSettings(dim=32))
    assert student.metrics["distil/held_out_sentences"] >= 3
    assert tagger.suggest(student, texts, 1) != []  # The teacher's tags are not annotations.
    assert "every" not in student.words
    new = [example.words for example in sentences(30, seed=11)]
    assert student.tag_many(new) == toy_tagger.tag_many(new)


def test_distil_finds_the_teachers_corpus(embedlab):
    write_jsonl(Path("gold.jsonl"), documents(40))
    write_jsonl(Path("new.jsonl"), documents(20, seed=1))
    teacher = embedlab("tagger train gold.jsonl --dim 16 -S split_seed=3 --out teacher --json").json
    command = "tagger distil teacher new.jsonl --dim 8 --epochs 2 --out s --json"
    metrics, expected = embedlab(command).json["metrics"], teacher["metrics"]["test/ents_f"]
    assert metrics["teacher/test/ents_f"] == pytest.approx(expected, abs=0.1)
    assert "applies to a corpus" in embedlab(f"{command} -S split_seed=4").err
    assert {"test/ents_f", "test/words_per_second", "teacher/test/words_per_second"} <= set(metrics)
    write_jsonl(Path("gold.jsonl"), documents(41))
    assert "Give it as --corpus" in embedlab("tagger distil teacher new.jsonl --out s").err


def test_the_stages(embedlab, run_stages):
    embedlab("init --empty")
    write_jsonl(Path("gold.jsonl"), documents(40))
    write_jsonl(Path("new.jsonl"), documents(20, seed=1))
    write_params(
        corpora={"c": {"path": "gold.jsonl"}},
        taggers={"slow": {"corpus": "c", "dim": 16}},
        students={"fast": {"teacher": "slow", "corpus": "c", "path": "new.jsonl", "dim": 16}},
        tagged={"t": {"model": "fast", "path": "new.jsonl", "to": "jsonl"}},
    )
    commit("Start")
    run_stages("repro")
    lines = Path("exports/tagged/t/tagged.jsonl").read_text("utf-8").splitlines()
    found = [
        [[s["start"], s["end"], s["label"]] for s in json.loads(line)["spans"]] for line in lines
    ]
    assert (
        np.mean([a == b["label"] for a, b in zip(found, documents(20, seed=1), strict=True)]) > 0.8
    )
