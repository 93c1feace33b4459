"""Documents in, spans out: offsets in the user's own text, probabilities, and exact scoring."""

import io
import json
import shutil
import sys
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import mlflow
import numpy as np
import pytest
from scipy.stats import binomtest

from embedlab import tagger
from embedlab.tagger.data.entities import bio_labels, spans
from embedlab.tagger.entities.probabilities import span_terms
from embedlab.tagger.evaluation.errors import intervals, mistakes
from embedlab.tagger.evaluation.passages import Passage, TaggedSentence
from embedlab.tagger.evaluation.scoring import Tally
from embedlab.tagger.training.calibrate import calibrate
from tests.browser import browsing
from tests.tagger.corpora import documents, is_valid_bio, read_whole, write, write_jsonl

AWKWARD = "👩‍🔧 the cafe\u0301 see Rome .\r\n\r\n  Bob\r\nSmith like New  York City .\rAnn run 🐕 ."
LABELS = bio_labels(["B-A", "B-B"])


def test_offsets_count_code_points_of_the_users_text(toy_tagger):
    found = toy_tagger.entities(AWKWARD)
    assert {"Rome", "Bob\r\nSmith", "New  York City"} <= {each.text for each in found}
    assert all(AWKWARD[each.start : each.end] == each.text for each in found)
    assert all(0 < each.score <= 1 for each in found)
    assert toy_tagger.entities_many(["", AWKWARD, " \n"]) == [[], found, []]


def test_the_command_and_the_served_model_agree_with_python(embedlab, client, monkeypatch):
    write_jsonl(Path("notes.jsonl"), documents(80))
    run_id = embedlab("tagger train notes.jsonl --dim 32 --out m --json").json["run_id"]
    expected = [asdict(each) for each in tagger.load("m").entities(AWKWARD)]
    assert expected

    def tagged(arguments):
        outcome = embedlab(f"tagger tag m --to jsonl {arguments}")
        return [json.loads(line) for line in outcome.out.split("\n")[:-1]]

    write(Path("a.txt"), AWKWARD)
    assert tagged("a.txt") == [{"id": "a.txt", "text": AWKWARD, "spans": expected}]
    records = [{"id": "x", "text": AWKWARD, "label": [[0, 1, "A"]]}, {"id": "y", "text": ""}]
    answers = [{"id": "x", "text": AWKWARD, "spans": expected}, records[1] | {"spans": []}]
    assert tagged(write_jsonl(Path("a.jsonl"), records)) == answers
    with io.open("a.jsonl") as typed:  # noqa: UP020
        monkeypatch.setattr(sys, "stdin", typed)
        assert tagged("") == answers
    write(Path("b.txt"), "Ann see Rome .\n\nthe dog run .\n")
    by_line = {each["id"]: each["text"] for each in tagged("b.txt --format lines")}
    assert by_line == {"1": "Ann see Rome .", "3": "the dog run ."}
    for table in ('{ "id": 1, "text": " "}', '[\n{"id": 1, "text": " "}]', 'id,text\n1," "\n'):
        assert tagged(write(Path("dump"), table)) == [{"id": "1", "text": " ", "spans": []}]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    served = mlflow.pyfunc.load_model(f"runs:/{run_id}/model").predict([AWKWARD], {"to": "jsonl"})
    assert served.to_dict("records") == [{"text": AWKWARD, "spans": expected}]


@pytest.mark.parametrize("seed", range(3))
def test_a_spans_raw_probability_is_its_share_of_all_sequences(seed):
    logits = np.random.default_rng(seed).normal(size=(5, len(LABELS))).astype(np.float32)
    weights = {}
    for path in product(range(len(LABELS)), repeat=5):
        if is_valid_bio(tags := [LABELS[label] for label in path]):
            weights[tuple(spans(tags))] = np.exp(logits[range(5), path].sum())
    every_span = sorted({span for found in weights for span in found})
    expected = [sum(w for found, w in weights.items() if span in found) for span in every_span]
    odds = np.exp(span_terms(logits, LABELS, every_span)[:, 0])
    np.testing.assert_allclose(odds / (1 + odds), np.divide(expected, sum(weights.values())), 1e-4)


def one_word_passages(count, seed):
    """Return passages whose logit for an entity is three times as large as the truth's."""
    rng, passages = np.random.default_rng(seed), []
    for truth in rng.normal(size=count):
        is_entity = rng.random() < 1 / (1 + np.exp(-truth))
        example = tagger.Example(["w"], {"ner": ["B-A" if is_entity else "O"]})
        passage, offsets = Passage.of([example], LABELS[:3])
        passage.sentences.append(TaggedSentence(offsets, np.float32([[0, 3 * truth, 0]])))
        passages.append(passage)
    return passages


def test_calibration_undoes_overconfidence():
    calibration = calibrate(one_word_passages(1500, 0))
    assert calibration.outside_bias < 0  # F1 is highest at a threshold below one half.
    assert calibration.coefficients[0] == pytest.approx(1 / 3, abs=0.07)


def test_scores_are_by_exact_offsets_against_every_gold_span(toy_tagger, tmp_path):
    records = documents(20, seed=5)
    # The tagger cannot find a span inside a word, nor both of two that overlap.
    records.append(
        {
            "text": "Annie see Rome . Bob Smith run .",
            "label": [[0, 3, "PER"], [10, 14, "LOC"], [17, 26, "PER"], [21, 26, "PER"]],
        }
    )
    examples = read_whole(write_jsonl(tmp_path / "gold.jsonl", records))
    tagger.Corpus(examples).save(tmp_path / "corpus")
    model = replace(toy_tagger, trained_hashes=np.empty(0, np.uint64))
    metrics = tagger.evaluate(model, tagger.read_corpus(tmp_path / "corpus").train).metrics()
    gold = {(n, *span) for n, record in enumerate(records) for span in map(tuple, record["label"])}
    found = model.entities_many(record["text"] for record in records)
    predicted = {(n, e.start, e.end, e.label) for n, entities in enumerate(found) for e in entities}
    assert metrics["ents_r"] == pytest.approx(len(gold & predicted) / len(gold))
    assert metrics["ents_p"] == pytest.approx(len(gold & predicted) / len(predicted))
    assert 0.5 < metrics["ents_r"] < 1


def test_text_without_spaces_gets_a_segmenter(tmp_path):
    rng, records = np.random.default_rng(0), []
    for _ in range(150):
        before, after = ("".join(rng.choice(list("我们他在去了的是"), 4)) for _ in range(2))
        text = f"{before}{rng.choice(['北京', '上海'])}{after}。"
        records.append({"text": text, "label": [[4, 6, "LOC"]]})
    corpus = tagger.read_corpus(write_jsonl(tmp_path / "zh.jsonl", records))
    model = tagger.train(corpus, tagger.TrainSettings(dim=16, min_batch_size=4))
    assert [each.text for each in model.entities("他们去了上海的。")] == ["上海"]


def test_mistakes_are_sorted_into_their_kinds():
    gold = ["B-A", "O", "B-A", "I-A", "O", "B-A", "O", "B-B", "B-A"]
    tags = ["O", "B-B", "B-A", "O", "O", "B-B", "O", "B-B", "O"]
    passage, offsets = Passage.of([tagger.Example(list("abcdefghi"), {"ner": gold})], LABELS)
    logits = np.eye(5, dtype=np.float32)[list(map(LABELS.index, tags))] * np.arange(4, 13)[:, None]
    passage.sentences.append(TaggedSentence(offsets, logits.astype(np.float32)))
    found = mistakes([passage], calibrate([]))
    starts = {
        kind: "".join(passage.text[(each.predicted or each.gold[0]).start] for each in listed)
        for kind, listed in found.items()
    }
    assert starts == {"missed": "ia", "spurious": "b", "wrong boundary": "c", "wrong type": "f"}


def test_intervals_are_wilsons():
    precision, recall, f1 = intervals(Tally(hits=30, predicted=40, gold=50))
    assert precision == pytest.approx(binomtest(30, 40).proportion_ci(method="wilson"), abs=1e-4)
    assert recall == pytest.approx(binomtest(30, 50).proportion_ci(method="wilson"), abs=1e-4)
    assert f1[0] < 2 * 30 / 90 < f1[1]


def test_the_page_shows_users_text_as_text(toy_folder, embedlab, client):
    markup = "<img src=x onerror=document.title=1>"
    text = f"Ann see {markup} </td><script>document.title=2</script> the dog ."
    write_jsonl(Path("dev.jsonl"), [{"text": text, "label": [[8, 8 + len(markup), "<b>X</b>"]]}])
    result = embedlab("tagger evaluate --out page --json", toy_folder, "dev.jsonl").json
    logged = Path(client.download_artifacts(result["run_id"], "report.html", ".")).read_text(
        "utf-8"
    )
    assert logged == Path("page/report.html").read_text("utf-8")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("the report needs `chromium` on PATH. On Debian: apt-get install chromium")
    with browsing(chromium) as page:
        page.set_content(logged)
        shown, title = page.inner_text("body"), page.title()
        assert page.locator("img, script").count() == 0
        assert "Ann" in page.locator("td .predicted").all_inner_texts()
    assert title == "The tagger's scores and mistakes"
    assert markup in shown and "<b>X</b>" in shown


@pytest.mark.parametrize("name", ["a.conll", "a.conllx", "a.iob2", "a.BIOES", "a.bmes"])
def test_a_file_of_words_is_not_tagged_as_a_document(toy_folder, embedlab, name):
    words = write(Path(name), "Ann B-PER\nsee O\nRome B-LOC\n")
    outcome = embedlab("tagger tag --to jsonl", toy_folder, words)
    assert outcome.status == 1 and "this has words" in outcome.err
