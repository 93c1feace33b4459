"""A probe classifies new data as the user has it, and its scores agree with scikit-learn's."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from sklearn.metrics import f1_score, precision_recall_fscore_support

from embedlab.arrays import Classifier
from tests.arrays.folders import blobs, save


def test_scores_by_class_and_probabilities(embedlab):
    train, test = (blobs(200, classes=4, features=2, seed=seed) for seed in (0, 1))
    for array in (train, test):
        array[:, 0] = np.take([1, 2, 5, 7], array[:, 0].astype(int))
        array[::3, 1:] = array[::3, :0:-1]  # This makes some rows hard.
    save("a", train=train, test=test)
    result = embedlab("arrays probe a --out p --json").json
    classifier = Classifier.load("p")
    probabilities = classifier.probabilities(test[:, 1:])
    assert classifier.classes == ["1", "2", "5", "7"]  # The numbers between are not classes.
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    predicted = np.take([1, 2, 5, 7], probabilities.argmax(axis=1))
    by_class = sorted(result["by_class"], key=lambda row: row["class"])
    expected = np.transpose(precision_recall_fscore_support(test[:, 0], predicted))
    np.testing.assert_allclose([list(row.values())[1:] for row in by_class], expected)
    macro = f1_score(test[:, 0], predicted, average="macro")
    assert result["metrics"]["test/macro_f1"] == pytest.approx(macro)
    assert macro < 0.95


def test_many_weak_features_do_not_make_it_sure(embedlab):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(1300, 1))
    data = np.hstack([labels, rng.normal(size=(1300, 200)) + 0.08 * labels])
    save("a", train=data[:300], test=data[300:])
    chosen, weak = (
        embedlab(f"arrays probe a --out p --json {flags}").json["metrics"]
        for flags in ("", "--regularisation 1")
    )
    assert chosen["test/calibration_error"] < 0.08 < 0.2 < weak["test/calibration_error"]


def test_raw_features_from_a_table_an_array_and_a_request(embedlab, client, monkeypatch):
    rows = blobs(120, classes=3, features=2) * [1, 1000, 0.01] + [0, 5000, 3]
    table = pd.DataFrame(rows[:, 1:], columns=["Length", "Width"])
    table.assign(species=np.take(list("abc"), rows[:, 0].astype(int))).to_csv("t.csv", index=False)
    embedlab("arrays build t.csv --label-columns species --out a")
    embedlab("arrays normalise a --out n")
    run_id = embedlab("arrays probe n --out p --json").json["run_id"]

    table[["Width", "Length"]].rename(columns=str.lower).to_csv("new.csv")
    np.save("new.npy", table.to_numpy())
    answers = embedlab("arrays predict p new.csv --format json").json
    features = (table.to_numpy() - np.load("n/mean.npy")) / np.load("n/std.npy")
    best = (features @ np.load("p/W.npy") + np.load("p/B.npy")).argmax(axis=1)
    assert [row["label"] for row in answers] == list(np.take(list("abc"), best))
    assert embedlab(f"arrays predict runs:/{run_id}/model new.npy --format json").json == answers
    embedlab("arrays predict p new.npy --out saved")
    assert list(pd.read_csv("saved/predictions.csv").label) == [row["label"] for row in answers]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    model = mlflow.pyfunc.load_model(f"runs:/{run_id}/model")
    served = model.predict(table.to_numpy()).to_dict("records")
    assert served == [{key: row[key] for key in served[0]} for row in answers]
    assert len(model.predict([[5000, 3]])) == len(model.predict(model.input_example)) == 1
    with pytest.raises(MlflowException, match="must have 2 numbers"):
        model.predict([[1.0, 2.0, 3.0]])

    table[["Width"]].to_csv("short.csv")
    assert "exactly one column 'Length'" in embedlab("arrays predict p short.csv").err
    assert "not trained on texts" in embedlab("arrays predict p --text word").err
    Path("p/inputs.json").unlink()  # The first release did not write it.
    assert "Run `embedlab arrays probe` again" in embedlab("arrays predict p new.npy").err
