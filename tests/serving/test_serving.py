"""Test that MLflow loads and serves logged models, also after the project has moved."""

import http.client
import json
import os
import shutil
import tempfile
from contextlib import closing
from urllib.parse import quote

import mlflow
import pandas as pd
import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from tests.jobs.watching import contents, mlflow_serving, runs
from tests.kge.graphs import write_shop
from tests.tagger.treebanks import write_treebank

TRAIN = "kge train shop.tsv --dim 16 --epochs 2 -S type_separator='::' -S register_as=shop --json"


@pytest.fixture(autouse=True)
def shop(workdir, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{workdir / 'mlflow.db'}")
    return write_shop(workdir / "shop.tsv")


def post(port, body):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        is_csv = isinstance(body, str)
        headers = {"Content-Type": "text/csv" if is_csv else "application/json"}
        connection.request("POST", "/invocations", body if is_csv else json.dumps(body), headers)
        reply = connection.getresponse()
        return reply.status, json.load(reply)


def test_a_graph_model_answers_as_predict_does(embedlab, client, workdir, shop):
    def predicted(options):
        return json.loads(embedlab(f"kge predict m --format json {options}").out)

    run_id = embedlab(f"{TRAIN} --out m").json["run_id"]
    stored = list(contents(workdir / "mlartifacts").values())
    assert stored.count((workdir / "m/entities.npy").read_bytes()) == 1
    assert len(list((workdir / "mlartifacts").rglob("wheels/embedlab-*.whl"))) == 1
    assert "register_as" not in (workdir / "m/manifest.json").read_text()

    head, relation, tail = shop.read_text().splitlines()[0].split("\t")
    triple = {"head": head, "relation": relation, "tail": tail}
    queries = [triple, *({k: v for k, v in triple.items() if k != asked} for asked in triple)]
    lines = ["\t".join(query.get(part, "?") for part in triple) for query in queries]
    (workdir / "queries.tsv").write_text("\n".join(lines))
    params = {"top": 3, "include_known": True, "candidates": ["Good"], "relations": [relation]}
    options = f"--top 3 --include-known --candidates Good --relations {relation}"
    plain, narrowed = (predicted(f"--queries queries.tsv {more}") for more in ("", options))
    assert plain != narrowed

    model = mlflow.pyfunc.load_model(f"runs:/{run_id}/model")
    assert model.metadata.signature.inputs.input_names() == list(triple)
    assert set(model.metadata.signature.outputs.input_names()) >= set(plain[0])
    assert model.predict(pd.DataFrame(queries)).to_dict("records") == plain
    assert model.predict(pd.DataFrame(queries), params).to_dict("records") == narrowed
    columns = {"head": [head, head], "relation": [relation, "?"], "tail": ["", tail]}
    assert model.predict(columns).equals(model.predict(pd.DataFrame([queries[3], queries[2]])))
    example = " ".join(f"--{k} {v}" for k, v in model.input_example.iloc[0].items())
    assert model.predict(model.input_example).to_dict("records") == predicted(example)

    embedlab(f"{TRAIN} --out other --seed 2")
    versions = client.search_model_versions("name = 'shop'")
    assert {int(v.version): v.run_id == run_id for v in versions} == {1: True, 2: False}
    mlflow.pyfunc.load_model("models:/shop/1")
    scored = embedlab(f"kge evaluate runs:/{run_id}/model shop.tsv --json").json["run_id"]
    assert client.get_run(scored).data.tags["input.model.run"] == run_id  # loading changed nothing


def test_a_tagger_answers_as_tag_does(embedlab, workdir):
    write_treebank(workdir / "trees", size=40)
    layers = "-S layers=upos,xpos,feats,lemma,parse,segments"
    embedlab(f"tagger train trees --epochs 2 --out m -S dim=16 {layers} -S register_as=tags")
    texts, expected = ["The café saw Ann's dog. The ducks!", "The pony liked\nthe river\n"], []
    for text in texts:
        (workdir / "text").write_text(text)
        expected.append({"conllu": embedlab("tagger tag m text --confidence").out})
    assert all(part in expected[0]["conllu"] for part in ("UposConf", "\tthe\t", "\troot\t"))
    model = mlflow.pyfunc.load_model("models:/tags/1")
    tagged = model.predict(pd.DataFrame({"text": texts}), {"confidence": True})
    assert tagged.to_dict("records") == expected
    assert "\troot\t" in model.predict(model.input_example)["conllu"][0]
    with pytest.raises(MlflowException, match="row 1:"):
        model.predict({"text": ["1\tshort"]}, {"format": "conllu"})
    with mlflow_serving("models", "serve", "-m", "models:/tags/1", "--env-manager=local") as port:
        body = {"inputs": {"text": texts}, "params": {"confidence": True}}
        assert post(port, body) == (200, {"predictions": expected})
        status, answer = post(port, "text\nNA\n")
        assert (status, "1\tNA\t" in answer["predictions"][0]["conllu"]) == (200, True)


def test_a_model_of_the_users_own_is_served_only_if_named(embedlab, workdir, monkeypatch):
    code = "from embedlab.kge.models.builtin import DistMult\nclass Mine(DistMult): pass\n"
    (workdir / "served_code.py").write_text(code)
    monkeypatch.syspath_prepend(workdir)
    assert embedlab(f"{TRAIN} --out m --model served_code:Mine").status == 0
    with pytest.raises(Exception, match="imported only if you name it"):
        mlflow.pyfunc.load_model("models:/shop/1")
    config = {"model_class": "served_code:Mine"}
    model = mlflow.pyfunc.load_model("models:/shop/1", model_config=config)
    assert len(model.predict(model.input_example)) == 10

    query = {"head": "Person::1", "relation": "buys"}
    options = "--head Person::1 --relation buys --top 3 --format json"
    expected = embedlab(f"kge predict m {options} -S model_class=served_code:Mine").json
    monkeypatch.setenv("SERVING_MODEL_CONFIG", json.dumps(config))
    monkeypatch.setenv("PYTHONPATH", str(workdir), prepend=os.pathsep)
    with mlflow_serving("models", "serve", "-m", "models:/shop/1", "--env-manager=local") as port:
        answer = post(port, {"dataframe_records": [query], "params": {"top": 3}})
        assert answer == (200, {"predictions": expected})
        status, error = post(port, {"dataframe_records": [query | {"head": "Person::1x"}]})
        assert (status, "Did you mean" in error["message"]) == (400, True)
        status, error = post(port, {"dataframe_records": [query | {"tail": 3}]})
        assert (status, "`tail` must be text" in error["message"]) == (400, True)
        status, error = post(port, {"dataframe_records": [query | {"tial": "Good::10"}]})
        assert (status, "unknown column 'tial'" in error["message"]) == (400, True)
        status, error = post(port, "head,relation,tail\nPerson::1,buys,NA\n")
        assert (status, "unknown entity 'NA'" in error["message"]) == (400, True)


@pytest.mark.parametrize(
    ("relocate", "database"),
    [(shutil.move, "mlflow.db"), (shutil.copytree, "mlflow.db"), (shutil.copytree, "team.db")],
)
def test_a_project_keeps_its_runs_and_models_elsewhere(
    embedlab, workdir, monkeypatch, relocate, database
):
    name = "old place_ü? 100% %41 #1 $it's&;"
    old, new = workdir / name, workdir / f"{name} 2"
    old.mkdir()
    shutil.move("shop.tsv", old)
    shutil.move("mlflow.db", old / database)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///team.db" * (database == "team.db"))
    monkeypatch.chdir(old)
    first = embedlab(f"{TRAIN} --out m").json["run_id"]
    monkeypatch.chdir(relocate(old, new))
    left = contents(old)
    second = embedlab(f"{TRAIN} --out next --init-from runs:/{first}/model").json["run_id"]
    assert (contents(old), old.exists()) == (left, relocate is shutil.copytree)

    shutil.rmtree(old, ignore_errors=True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{quote(str(new))}/{database}")
    assert list(workdir.iterdir()) == [new]
    client = MlflowClient()
    assert [run.info.run_id for run in runs(client)] == [second, first]
    for run_id, version in ((first, 1), (second, 2)):
        assert "by_relation.csv" in [file.path for file in client.list_artifacts(run_id)]
        folder = tempfile.mkdtemp(dir=workdir)  # MLflow misreads a model's path that holds `%41`
        model = mlflow.pyfunc.load_model(f"models:/shop/{version}", dst_path=folder)
        assert len(model.predict(model.input_example)) == 10
