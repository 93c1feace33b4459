"""A probe's saved weights and SeeDot program must give the accuracies that it reports."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from embedlab import EmbedlabError
from embedlab.arrays import Dataset
from embedlab.arrays.probing import fitting
from embedlab.arrays.settings import ProbeSettings
from tests.arrays.folders import blobs, logged, save


def in_integers(values, largest, bits):
    """Quantise as SeeDot does, and return the integers with their power-of-two divisor."""
    power = bits - 2 - int(np.floor(np.log2(largest)))
    limit = 2 ** (bits - 1) - 1
    return np.clip(np.rint(values * 2.0**power), -limit, limit).astype(np.int64), 2.0**power


def test_the_files_give_the_reported_accuracies(embedlab, client):
    train, test = blobs(300, classes=12, features=3), blobs(200, classes=12, features=3, seed=1)
    train[0, 1] = 300  # This widens the range, so that 8 bits lose accuracy.
    save("a", train=train, test=test)
    result = embedlab("arrays probe a --out p --json").json
    metrics, w, b = result["metrics"], np.load("p/W.npy"), np.load("p/B.npy")
    assert (w.shape, b.shape, w.dtype) == ((3, 12), (1, 12), np.float32)

    def accuracy(scores):
        return np.mean(scores.argmax(axis=1) == test[:, 0])

    assert metrics["test/accuracy"] == accuracy(test[:, 1:] @ w + b) > 0.6
    commonest = np.bincount(train[:, 0].astype(int)).argmax()
    assert metrics["test/majority_accuracy"] == np.mean(test[:, 0] == commonest)
    for bits in (8, 16):
        x, x_over = in_integers(test[:, 1:], 300, bits)
        (wi, w_over), (bi, b_over) = (in_integers(p, np.abs(p).max(), bits) for p in (w, b))
        scores = x @ wi / (x_over * w_over) + bi / b_over
        assert metrics[f"test/accuracy_{bits}bit"] == accuracy(scores)
    assert metrics["test/accuracy_8bit"] < metrics["test/accuracy_16bit"]
    assert set(logged(client, result["run_id"])) == {"W", "B", "X"}
    check = "seedot fix --seedot-file p/program.sd --model-dir p --dataset-dir a --check --json"
    assert embedlab(check).json["metrics"] == {"declarations": 3, "stale": 0}


def test_the_digits(reference, embedlab):
    case = reference / "cases" / "seedot" / "digits_linear"
    metrics = embedlab("arrays probe --out p --json", case / "dataset").json["metrics"]
    assert min(metrics["test/accuracy"], metrics["test/accuracy_8bit"]) > 0.9
    programs = (Path("p/program.sd"), case / "program.sd")
    assert len({re.sub(r"//.*|\[.*\]", "", path.read_text()) for path in programs}) == 1


@pytest.mark.parametrize("labels", [(0, 1), (1, 2), (1, 4, 7), (-1, 1), (5, 90_000)])
def test_the_programs_answer_names_the_label(labels, embedlab):
    train, test = (blobs(80, len(labels), seed=seed) for seed in (0, 1))
    for array in (train, test):
        array[:, 0] = np.take(labels, array[:, 0].astype(int))
    save("a", train=train, test=test)
    outcome = embedlab("arrays probe a --out p")
    answers = (test[:, 1:] @ np.load("p/W.npy") + np.load("p/B.npy")).argmax(axis=1)
    names = json.loads(Path("p/classes.json").read_text())["label"]
    assert [int(names[answer]) for answer in answers] == test[:, 0].tolist()
    assert np.array_equal(answers, test[:, 0]) != ("not numbered from 0" in outcome.err)


def test_the_unit_of_the_features_does_not_matter(tmp_path):
    def scores(unit):
        train = blobs(90) * ([1] + [unit] * 6)
        data = Dataset.open(save(tmp_path / str(unit), train=train, test=train))
        fitted = fitting.fit(data, ProbeSettings())
        return train[:, 1:] @ fitted.weights + fitted.bias

    np.testing.assert_allclose(scores(1e-4), scores(1e4), atol=1e-3)


@pytest.mark.parametrize(
    ("train", "outputs", "message"),
    [
        ([[0.5, 1], [1, 2]], 1, "0.5 is not a class number"),
        ([[1, 1], [1, 2]], 1, "this has 1"),
        ([[0, 3], [1, 3]], 1, "same features"),
        ([[0, 3], [1, np.nan]], 1, "row 1, column 1"),
        ([[0, 1, 3], [1, 0, 4]], 2, "label_column"),
    ],
)
def test_what_cannot_be_learnt(train, outputs, message, tmp_path):
    data = Dataset.open(save(tmp_path, train=train, test=train), outputs=outputs)
    with pytest.raises(EmbedlabError, match=message):
        fitting.fit(data, ProbeSettings())
