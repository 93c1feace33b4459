"""Labels that are noise must score about chance, whatever else the table holds."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from embedlab import EmbedlabError, tagger
from embedlab.arrays import Dataset, normalise
from embedlab.arrays.data.build import from_tables
from embedlab.arrays.probing import fitting, scoring
from embedlab.arrays.settings import BuildSettings, ProbeSettings
from tests.arrays.folders import blobs, save


def probed(folder, **settings):
    data, settings = Dataset.open(folder), ProbeSettings(**settings)
    scored = fitting.scored_rows(data, settings)
    return scoring.score(fitting.fit(data, settings), data, 0, scored, {}).metrics


def noise(rows=300, features=4, seed=0):
    """Return a table that is sorted by its label, with features that do not predict it."""
    values = np.random.default_rng(seed).normal(size=(rows, features))
    frame = pd.DataFrame(values).add_prefix("x")
    frame.insert(0, "label", np.arange(rows) * 2 // rows)
    return frame


def visits():
    """Return 100 subjects with five nearly equal rows each. `x0` is 1,000 times their number."""
    frame = noise(100, 60).loc[np.arange(500) // 5]
    frame.iloc[:, 1:] += np.random.default_rng(1).normal(0, 0.01, (500, 60))
    subjects = np.random.default_rng(2).permutation(100)[frame.index]
    return frame.assign(x0=1000.0 * subjects).reset_index(drop=True), subjects


@pytest.fixture
def build(tmp_path):
    def run(table, ending="csv", **settings):
        source = tmp_path / "tables"
        shutil.rmtree(source, ignore_errors=True)
        source.mkdir()
        for name, frame in (table if isinstance(table, dict) else {"all": table}).items():
            getattr(frame, f"to_{ending}")(source / f"{name}.{ending}", index=False)
        return from_tables(source, BuildSettings(**settings))

    return run


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("name", ["id", "Unnamed: 0", "PassengerId", "sample_id", "Subject No"])
def test_an_id_is_no_feature(name, ending, build):
    clean = build(noise(40), ending)
    for ids in (7 * np.arange(40), [f"n{row}" for row in range(40)]):
        built = build(noise(40).assign(**{name: ids}), ending)
        assert built.feature_names == clean.feature_names
        assert np.array_equal(built.arrays["test"], clean.arrays["test"])
    kept = build(noise(40).assign(**{name: np.arange(40)}), ending, keep_columns=[name])
    assert kept.feature_names[-1] == name


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_measurement_with_the_name_of_an_id_is_a_feature(ending, build):
    built = build(noise(40).assign(index=np.linspace(1.3, 1.6, 40), acid=1, valid=0), ending)
    assert built.feature_names[-3:] == ["index", "acid", "valid"]


def test_row_numbers_under_another_name_are_refused_if_they_give_labels_away(build, tmp_path):
    table = noise().assign(specimen=np.arange(1001, 1301)).sample(250, random_state=0)
    with pytest.raises(EmbedlabError, match=r"'specimen' numbers the rows.*`skip_columns`"):
        build(table)
    with pytest.raises(EmbedlabError, match="'specimen' numbers the rows"):
        build(noise().assign(specimen=np.arange(300) ** 2))
    built = build(table, skip_columns=["specimen"])
    assert probed(save(tmp_path / "a", **built.arrays))["test/accuracy"] < 0.7
    assert "specimen" in build(table, keep_columns=["specimen"]).feature_names
    assert "specimen" in build(table.assign(specimen=np.arange(250))).feature_names


def test_row_numbers_in_ones_own_arrays(tmp_path):
    rows = noise().assign(number=np.arange(300)).sample(frac=1, random_state=0).to_numpy("f4")
    raw = save(tmp_path / "raw", train=rows[:200], test=rows[200:])
    normalise(Dataset.open(raw), tmp_path / "normalised")
    for folder in (raw, tmp_path / "normalised"):
        with pytest.raises(EmbedlabError, match=r"column 6 .* numbers the rows"):
            probed(folder)
        assert probed(folder, skip_columns=6)["test/accuracy"] < 0.65
        assert probed(folder, keep_columns=[6])["test/accuracy"] > 0.9
    with pytest.raises(EmbedlabError, match="columns 2 to 6"):
        probed(raw, skip_columns="1,6")


@pytest.mark.parametrize(
    ("name", "ending", "settings"),
    [
        ("subject", "csv", {}),
        ("group", "parquet", {}),
        ("patient_id", "csv", {"skip_columns": ["patient_id"]}),
        ("mouse", "csv", {"group": "mouse"}),
        ("mouse", "parquet", {"group": 62}),
    ],
)
def test_the_rows_of_a_subject_stay_in_one_set(name, ending, settings, build, tmp_path):
    table, subjects = visits()
    built = build(table.assign(**{name: subjects}), ending, **settings)
    train, test = (set(built.arrays[part][:, 1].tolist()) for part in ("train", "test"))
    assert (len(train | test), train & test, len(built.feature_names)) == (100, set(), 60)
    assert probed(save(tmp_path / "a", **built.arrays))["test/accuracy"] < 0.75


def test_an_ambiguous_group_is_settled_by_the_setting(build, tmp_path):
    table, subjects = visits()
    for columns in ({"subject": subjects, "site_id": subjects % 11}, {"group": subjects % 3}):
        with pytest.raises(EmbedlabError, match="Set `group`"):
            build(table.assign(**columns))
    assert (
        len(build(table.assign(group=subjects % 3), keep_columns=["group", "x0"]).feature_names)
        == 61
    )
    ungrouped = build(table.assign(subject=subjects), group="none")
    assert probed(save(tmp_path / "a", **ungrouped.arrays))["test/accuracy"] > 0.85
    named_twice = build(table.assign(class_id=table["label"]), keep_columns=["x0"])
    assert np.array_equal(named_twice.arrays["test"], ungrouped.arrays["test"])


def test_a_given_test_set_loses_the_subjects_that_were_trained_on(build):
    table, subjects = visits()
    table = table.assign(subject=subjects)
    built = build({"train": table[:402], "test": table[402:]})
    assert (len(built.arrays["test"]), built.left_out["test/shared_group_rows"]) == (95, 3)
    with pytest.raises(EmbedlabError, match="set `group` to `none`"):
        build({"train": table[::2], "test": table[1::2]})


def test_copies_of_training_rows_leave_a_given_test_set(build):
    table = noise(60)
    sets = {"train": table[:40], "test": table[30:]}
    numbered = {name: rows.assign(id=range(len(rows))) for name, rows in sets.items()}
    built = build(numbered)
    assert built.left_out == {"test/copies": 10}
    assert np.array_equal(built.arrays["test"], table[40:].to_numpy("f4"))
    assert len(build(numbered, keep_copies=True).arrays["test"]) == 30


def test_copies_in_ones_own_arrays_are_not_scored(embedlab):
    train, new = noise(60, 100).to_numpy(), noise(40, 100, seed=1).to_numpy("f4")
    save("clean", train=train, test=new)
    save("copied", train=train, test=np.concatenate([train.astype("f4"), new]))
    # A weak penalty lets the probe learn the training rows by heart.
    right = probed("clean", regularisation=1)
    found = embedlab("arrays probe copied --regularisation 1 --out p --json").json["metrics"]
    assert {key: found[key] for key in right} == pytest.approx(right)
    assert found["test/copies"] == 60
    assert found["test/accuracy_with_copies"] == pytest.approx(0.6 + 0.4 * right["test/accuracy"])

    save("same", train=blobs(30), test=blobs(30))
    with pytest.raises(EmbedlabError, match="`keep_copies`"):
        probed("same")
    assert probed("same", keep_copies=True)["test/accuracy"] == 1


def test_a_taggers_vectors_are_probed_on_words_that_it_never_saw(embedlab):
    rng = np.random.default_rng(0)
    words = ["".join(letters) for letters in rng.choice(list("abcdefghijklmnop"), (400, 7))]
    tags = dict(zip(words, rng.choice(["N", "V"], 400).tolist(), strict=True))

    def sentences(some):
        return [tagger.Example([word], {"upos": [tags[word]]}) for word in some]

    corpus = tagger.Corpus(sentences(words[:200] * 4), test=sentences(words[150:]))
    tagger.train(corpus, tagger.TrainSettings(dim=16, epochs=8, learning_rate=0.03)).save("model")
    assert embedlab("vectors extract model --out first --json").json["metrics"]["words/rows"] == 200
    assert embedlab("vectors extract first --format word2vec --out words").status == 0
    Path("tags.tsv").write_text("".join(f"{word}\t{tag}\n" for word, tag in tags.items()))
    assert embedlab("vectors extract first/words.npy --format parquet --out converted").status == 0
    for source in (
        "words",
        "converted --labels tags.tsv",
        "words/words.vec --labels tags.tsv",
        "model/words.npy --labels tags.tsv",
    ):
        built = embedlab(f"arrays build {source} --out arrays --json").json["metrics"]
        assert (built["train/examples"], built["test/examples"]) == (200, 200)
        metrics = probed("arrays")
        assert metrics["train/accuracy"] > 0.95
        assert 0.38 < metrics["test/accuracy"] < 0.62

    for path in Path("words").glob("*.unseen.*"):  # as in the export of a tagger with no test set
        path.unlink()
    assert "no test score" in embedlab("arrays build words --out arrays").err
    normalise(Dataset.open("arrays"), "normalised")
    metrics = embedlab("arrays probe normalised --out probe --json").json["metrics"]
    assert set(metrics) == {"classes", "train/accuracy"}
    assert json.loads(Path("probe/classes.json").read_text()) == {"label": ["N", "V"]}
    unrelated = "arrays build words --labels tags.tsv -S learnt_labels=false --out arrays"
    assert embedlab(unrelated).status == 0
    assert "test/accuracy" in embedlab("arrays probe arrays --out probe --json").json["metrics"]


@pytest.mark.parametrize(
    "ids", [202400001 + np.arange(300), 2990 - 10 * np.arange(300), np.arange(300) ** 1.2 // 1]
)
def test_ids_of_an_unknown_name_are_refused_in_any_order(ids, build):
    table = noise().assign(code=ids)
    for rows in (table, table[::-1], table.sample(frac=1, random_state=0)):
        with pytest.raises(EmbedlabError, match="'code' numbers the rows"):
            build(rows)


def test_subjects_of_an_unknown_name_are_refused(build):
    table, subjects = visits()
    table = table.drop(columns="x0").assign(mouse=subjects)
    with pytest.raises(EmbedlabError, match="name it in `group`"):
        build(table)
    assert "mouse" not in build(table, group="mouse").feature_names
