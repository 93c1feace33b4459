"""Test searches and seeds through the command line and a real MLflow store."""

import statistics
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from embedlab import kge
from embedlab.errors import EmbedlabError
from embedlab.jobs.kge import task as graph_task
from embedlab.jobs.kge.settings import KgeTrainSettings
from embedlab.jobs.training.search import Search
from embedlab.jobs.training.space import SearchSpace
from embedlab.kge.training.recipes import resolve_settings
from embedlab.training.distributed.group import ALONE
from embedlab_cli import progress
from tests.jobs.watching import contents, runs
from tests.kge.graphs import facts, write_shop
from tests.kge.training.test_pilots import GRAPH as PILOTED_GRAPH
from tests.tagger.corpora import toy_corpus, write_splits

# The default's learning rate is far too low here, so that a later trial wins.
SMALL = "shop.tsv --dim 8 --epochs 8 --json"
TUNE = f"kge tune {SMALL} --learning-rate 1e-6 --trials 8"
SPACE = ("-S", "search={learning_rate: {low: 0.000001, high: 0.1}}")


@pytest.fixture(autouse=True)
def shop(workdir):
    return write_shop(workdir / "shop.tsv", people=60)


def children(client, run_id):
    nested = [run for run in runs(client) if run.data.tags.get("mlflow.parentRunId") == run_id]
    return sorted(nested, key=lambda run: run.info.run_name)


def without_times(trials):
    return [{key: row[key] for key in row if key != "seconds"} for row in trials]


def test_a_search_from_its_trials_to_its_entry(embedlab, client, workdir, monkeypatch):
    graphs, train = [], graph_task.train_on_ranks

    def watched(ranks, graph, *arguments, **options):
        graphs.append(graph)
        return train(ranks, graph, *arguments, **options)

    monkeypatch.setattr(graph_task, "train_on_ranks", watched)
    found = embedlab(f"{TUNE} --out tuned", *SPACE).json
    metrics, trials = found["metrics"], found["trials"]
    held_out = facts(kge.read_graph("shop.tsv"), "test")
    assert [bool(held_out & facts(graph)) for graph in graphs] == [False] * 8 + [True]
    assert trials[0]["learning_rate"] == 1e-6
    assert metrics["search/score"] == max(row["score"] or 0 for row in trials) > trials[0]["score"]
    pruned = [row for row in trials if row["state"] == "pruned"]
    assert pruned and all(row["epochs_run"] < 8 for row in pruned)

    nested = children(client, found["run_id"])
    assert [run.info.status for run in nested] == ["FINISHED"] * 8
    for run, row in zip(nested, trials, strict=True):
        assert float(run.data.params["learning_rate"]) == row["learning_rate"]
        assert not any(key.startswith("test/") for key in run.data.metrics)
    pictures = {"search_history.png", "search_importance.png"}
    assert pictures <= {file.path for file in client.list_artifacts(found["run_id"])}
    assert [row["run_id"] for row in embedlab("runs list --json").json["runs"]] == [found["run_id"]]

    YAML().dump(found["entry"], Path("params.yaml"))
    assert embedlab("kge prepare --params graphs.shop --out data/graphs/shop").status == 0
    assert embedlab("kge train --params kge.tuned --out pasted").status == 0
    assert contents(workdir / "pasted") == contents(workdir / "tuned")

    # Stopped in its sixth trial, the search goes on as if it had not been.
    run_trial = Search._run_trial

    def stopped(search, trial, asked):
        if trial.number == 5:
            raise KeyboardInterrupt
        run_trial(search, trial, asked)

    with monkeypatch.context() as patch:
        patch.setattr(Search, "_run_trial", stopped)
        assert embedlab(f"{TUNE} --out resumed", *SPACE).status != 0
    graphs.clear()
    resumed = embedlab(f"{TUNE} --out resumed", *SPACE).json
    assert len(graphs) == 3 + 1
    assert without_times(resumed["trials"]) == without_times(trials)
    assert len(children(client, resumed["run_id"])) == 8
    assert contents(workdir / "resumed") == contents(workdir / "tuned")


def test_a_search_outlives_bad_settings_and_keeps_the_default(embedlab):
    space = "search={learning_rate: [1.0e+20], dropout: null, negatives: null, regularisation: null"
    found = embedlab(f"kge tune {SMALL} --out m -S", space + ", relation_learning_rate: null}").json
    assert [row["state"] for row in found["trials"]] == ["winner", "failed"]
    assert "learning_rate" not in found["entry"]["kge"]["m"]


def test_each_model_is_searched_around_its_own_recipe(shop):
    search = {"model": ["complex", "transe"], "dim": {"low": 9, "high": 31}}
    settings = KgeTrainSettings.parse({"search": search})
    space = SearchSpace(graph_task.GraphTask(kge.read_graph(shop), settings, None, ALONE, set()))
    draw = space.default_draw() | {"model": '"transe"', "dim": 31}
    changes = space.changes(draw | {"learning_rate": 2 * draw["learning_rate"]})
    assert (changes["learning_rate"], changes["relation_learning_rate"]) == (0.2, 0.1)
    assert (changes["regularisation"], changes["dim"]) == (0, 30)


def test_a_trial_keeps_the_optimiser_of_pilots_only_for_the_piloted_model(monkeypatch):
    monkeypatch.setattr(graph_task, "pilot_on_ranks", lambda *_: {"regularisation": 0.02})
    settings = KgeTrainSettings.parse({"search": {"model": ["complex", "transe"]}})
    space = SearchSpace(graph_task.GraphTask(PILOTED_GRAPH, settings, None, ALONE, set()))
    draw = space.default_draw() | {"regularisation": 0.03}
    # These changes become the winner's entry, which is trained with no search around it.
    alone = resolve_settings(kge.TrainSettings(**space.changes(draw)), PILOTED_GRAPH)
    expected = space.defaults | {"regularisation": 0.03}
    assert alone.model_dump(mode="json", exclude_none=True).items() <= expected.items()
    assert alone.optimiser == "adagrad"
    assert "optimiser" not in space.changes(draw | {"model": '"transe"'})


def test_trials_of_any_width_are_validated_at_the_same_epochs(shop):
    settings = KgeTrainSettings.parse({"model": "distmult", "epochs": 40})
    task = graph_task.GraphTask(kge.read_graph(shop), settings, None, ALONE, set())
    space = SearchSpace(task)
    changes = space.changes(space.default_draw() | {"dim": "512"})
    assert task.resolve({"dim": 512}).validate_every != space.defaults["validate_every"]
    assert task.resolve(changes).validate_every == space.defaults["validate_every"]


def test_a_trials_progress_does_not_show_the_scores_of_the_one_before(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    display = progress._ProgressLines()
    display.metrics({"train/loss": 2.5}, 12)
    for done in (100, 1):
        display.progress("training", done, 100)
    last, first = capsys.readouterr().err.splitlines()
    assert ("epoch 12" in last, first) == (True, "training 1%")


def test_a_tagger_is_tuned_within_a_time(embedlab, workdir):
    write_splits(workdir / "raw", toy_corpus())
    words = "tagger tune raw --out t --layers xpos --epochs 2 -S dim=16 -S search_seconds=0.001"
    found = embedlab(f"{words} --json").json
    assert found["metrics"]["search/trials"] == 1
    assert found["metrics"]["search/score"] == found["metrics"]["dev/xpos"]
    assert found["entry"]["taggers"]["t"]["corpus"] == "raw"


def test_seeds_are_one_row_with_their_spread(embedlab, client, workdir):
    found = embedlab(f"kge train {SMALL} --out m --seed 4 --seeds 3").json
    seeds = [run.data.metrics for run in children(client, found["run_id"])]
    scores = [metrics["test/mrr"] for metrics in seeds]
    mean, spread = statistics.mean(scores), statistics.stdev(scores)
    assert spread > 0
    assert found["metrics"]["test/mrr_mean"] == pytest.approx(mean)
    assert found["metrics"]["test/mrr_std"] == pytest.approx(spread)
    best = 4 + max(range(3), key=lambda number: seeds[number]["valid/mrr"])
    assert embedlab(f"kge train {SMALL} --out alone --seed {best}").status == 0
    assert contents(workdir / "alone") == contents(workdir / "m")
    for command in ("runs list", "runs compare m alone"):
        assert embedlab(command).out.count(f"{mean:.4f} ± {spread:.4f}") == 1
    assert len(embedlab("runs list --json").json["runs"]) == 2


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"learning_rte": [1]}, "cannot be searched. Did you mean 'learning_rate'"),
        ({"split_seed": [1, 2]}, "cannot be searched"),
        ({"dim": 8}, "give a list of choices"),
        ({"dim": []}, "give a list of choices"),
        ({"dim": [8, -1]}, "search: dim"),
        ({"dropout": {"low": 0.5, "high": 0.1}}, "`low` must be below `high`"),
        ({"dropout": {"low": 0, "high": 0.1, "log": True}}, "a log scale needs"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(space, message):
    with pytest.raises(EmbedlabError, match=message):
        KgeTrainSettings.parse({"search": space})
