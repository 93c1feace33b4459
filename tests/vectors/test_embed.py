"""From labelled texts to a search, and to a classifier that is served."""

import json
import shutil
from itertools import product
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from embedlab import Encoder, arrays, vectors
from embedlab.encoders import encoder as encoder_module
from tests.pipeline.projects import commit, write_params

THINGS = {
    "animal": ["dog", "horse", "sparrow", "salmon", "goat", "wolf"],
    "food": ["bread", "cheese", "soup", "pasta", "cake", "rice"],
    "tool": ["hammer", "saw", "drill", "wrench", "chisel", "pliers"],
}
FRAMES = ["the {}", "I saw a {}", "my old {}", "one more {} please"]
TABLE = pd.DataFrame(
    [
        (frame.format(thing), label)
        for label, things in THINGS.items()
        for thing, frame in product(things, FRAMES)
    ],
    columns=["text", "label"],
)


def test_the_export_and_the_search(minilm, embedlab, client, monkeypatch):
    monkeypatch.setattr(encoder_module, "_BLOCK_TEXTS", 25)
    TABLE.to_csv("t.csv")
    run = client.get_run(embedlab("vectors embed t.csv --out v --json").json["run_id"])
    encoder, table = Encoder.open(minilm), vectors.read("v")
    expected = encoder.encode(list(TABLE.text), cache=False).vectors
    np.testing.assert_allclose(table.matrix, expected, atol=1e-5)
    assert table.labels == [str(number) for number in range(1, 73)]
    ranges = json.loads(Path("v/ranges.json").read_text())
    assert ranges == {"texts": [table.matrix.min(), table.matrix.max()]}
    manifest = json.loads(Path("v/manifest.json").read_text())
    revisions = manifest["encoder_revision"], run.data.params["encoder_revision"]
    assert revisions == (encoder.files.revision,) * 2
    assert "72 of 72 vectors were in the cache" in embedlab("vectors embed t.csv --out v").err

    cosines = expected @ encoder.encode(["a puppy"]).vectors[0]
    embedlab("vectors extract v --format parquet --out converted")
    for export in ("v", "converted"):
        rows = embedlab(f"vectors similar {export} --top 3 --format json", "a puppy").json
        assert [row["name"] for row in rows] == list(TABLE.text[np.argsort(-cosines)[:3]])
        assert rows[0]["score"] == pytest.approx(cosines.max(), abs=1e-5)
    by_id = embedlab("vectors similar v 1 --top 1 --format json").json[0]
    assert by_id["label"] == str(np.argsort(-expected @ expected[0])[1] + 1)
    Path("q.txt").write_text("a puppy, not a cat\nbaguette\n")
    rows = embedlab("vectors similar v --queries q.txt --top 1 --format json").json
    assert [row["name"].split()[-1] for row in rows] == ["dog", "bread"]


def test_a_repeated_text_is_never_in_both_sets(minilm, embedlab):
    pd.concat([TABLE, TABLE.assign(text=TABLE.text.str.upper())]).to_csv("t.csv", index=False)
    embedlab("vectors embed t.csv --out v")
    embedlab("arrays build v --out a")
    train, test = (np.load(f"a/{name}.npy")[:, 1:] for name in ("train", "test"))
    assert (test @ train.T).max() < 0.999  # The encoder ignores letter case.

    Path("given").mkdir()
    TABLE[::2].to_csv("given/train.csv")
    TABLE[:9].to_csv("given/test.csv")
    embedlab("vectors embed given --out v")
    counts = embedlab("arrays build v --out a --json").json["metrics"]
    assert [counts[key] for key in ("train/examples", "test/examples", "test/copies")] == [36, 4, 5]

    TABLE[1::2].assign(label=-1).to_csv("given/test.csv")
    embedlab("vectors embed given --out v")
    counts = embedlab("arrays build v --out a --json").json["metrics"]
    assert (counts["train/examples"] + counts["test/examples"], counts["classes"]) == (36, 3)


def test_one_repro_makes_a_classifier(minilm, embedlab, run_stages, client, monkeypatch):
    embedlab("init --empty")
    TABLE.to_csv("t.csv", index=False)
    program = {"seedot_file": "models/probes/t/program.sd", "model_dir": "models/probes/t"}
    write_params(
        texts={"t": {"path": "t.csv"}},
        quantised={"t": {"vectors": "t"}},
        arrays={"t": {"path": "exports/vectors/t"}},
        normalised={"t": {"arrays": "t"}},
        probes={"t": {"normalised": "t", "register_as": "things"}},
        seedot={"t": program | {"dataset_dir": "data/normalised/t"}},
    )
    commit("Start")
    run_stages("repro")
    assert json.loads(Path("reports/probes/t/metrics.json").read_text())["test/accuracy"] > 0.9

    new = ["a hungry fox", "fresh pizza", "a screwdriver"]
    Path("new.txt").write_text("\n".join(new))
    rows = embedlab("arrays predict models/probes/t new.txt --format json").json
    assert [row["label"] for row in rows] == list(THINGS)
    # The same from the files alone: normalise, apply the weights, and take the softmax.
    mean, std = (np.load(f"data/normalised/t/{name}.npy") for name in ("mean", "std"))
    features = (Encoder.open(minilm).encode(new).vectors - mean) / std
    odds = np.exp(features @ np.load("models/probes/t/W.npy") + np.load("models/probes/t/B.npy"))
    expected = odds / odds.sum(axis=1, keepdims=True)
    assert [row["probability"] for row in rows] == pytest.approx(expected.max(axis=1), abs=1e-3)

    embedlab("vectors embed new.txt --out new")
    from_vectors = embedlab("arrays predict models/probes/t new --format json").json
    assert [row["probabilities"] for row in from_vectors] == [row["probabilities"] for row in rows]
    embedlab("vectors embed new.txt -S prompt=other --out new")
    assert "not from the probe's encoder" in embedlab("arrays predict models/probes/t new").err

    def no_hub(*arguments):
        pytest.fail("a saved model must not need the hub")

    monkeypatch.setattr("embedlab.encoders.files._download", no_hub)
    moved = arrays.Classifier.load(shutil.move("models/probes/t", "moved"))
    np.testing.assert_allclose(moved.text_probabilities(new), expected, atol=1e-4)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    served = mlflow.pyfunc.load_model("models:/things/1").predict(new)
    assert list(served.label) == list(THINGS)
    assert list(served.probability) == pytest.approx(expected.max(axis=1), abs=1e-3)
