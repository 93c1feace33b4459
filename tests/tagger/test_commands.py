import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from embedlab.tagger import read_corpus
from embedlab.tagger.training.words import WordTrainer
from tests.tagger.corpora import conllu, sentences, toy_corpus, write, write_splits
from tests.tagger.treebanks import write_treebank

COMMAND = [sys.executable, "-m", "embedlab_cli", "tagger"]
CHECKOUT = Path(__file__).parents[2]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_from_files_to_a_tracked_tagger(embedlab, client, workdir):
    corpus = toy_corpus()
    write_splits(workdir / "raw", corpus)
    examples = [*corpus.train, *corpus.dev, *corpus.test]
    counts = embedlab("tagger prepare raw --out corpus --json").json["metrics"]
    assert counts["sentences"] == 220
    assert counts["words"] == sum(len(example.words) for example in examples)
    assert counts["entities"] == conllu(examples).count("NER=B-")

    trained = embedlab("tagger train corpus --out model --layers xpos,ner -S dim=16 --json").json
    assert trained["metrics"]["test/xpos"] > 0.95 < trained["metrics"]["test/ents_f"]
    assert "test/upos" not in trained["metrics"]
    run = trained["run_id"]
    assert json.loads(client.get_run(run).data.params["layers"]) == ["xpos", "ner"]
    for curve in ("train/loss", "train/batch_size", "dev/xpos", "dev/ents_f"):
        assert len(client.get_metric_history(run, curve)) >= trained["metrics"]["train/epochs"] > 1
    artifacts = Path(client.download_artifacts(run, "", str(workdir)))
    assert (artifacts / "confusion_xpos.png").read_bytes().startswith(b"\x89PNG")
    assert "words" in json.loads((artifacts / "ranges.json").read_text())
    assert "model/words.npy" in [file.path for file in client.list_artifacts(run, "model")]

    again = embedlab(f"tagger evaluate runs:/{run}/model raw/test.conllu --by-label --json").json
    assert again["metrics"]["test/xpos"] == trained["metrics"]["test/xpos"]
    assert "dev/xpos" not in again["metrics"]
    assert {row["label"] for row in again["by_label"]} >= {"$.$", "PER"}


def test_a_stopped_training_from_raw_text_carries_on_to_the_same_bytes(
    embedlab, client, workdir, monkeypatch
):
    write_treebank(workdir / "raw", size=60)
    words = "tagger train raw --layers segments,upos,lemma,parse --no-gold-preproc --epochs 6"
    words += " --augment lowercase --json -S dim=16 -S depth=2"
    words += " -S checkpoint_seconds=0 -S min_batch_size=2"
    straight = embedlab(f"{words} --out straight").json
    assert 0.5 < straight["metrics"]["test/las"] <= straight["metrics"]["test/words_f"]
    for curve in ("segments/train/loss", "segments/dev/words_f", "train/loss", "dev/las"):
        assert len(client.get_metric_history(straight["run_id"], curve)) >= 6

    def stopped(self, epoch, encode=WordTrainer.encode):
        return encode(self, epoch) if epoch < 3 else sys.exit(143)

    with monkeypatch.context() as patch:
        patch.setattr(WordTrainer, "encode", stopped)
        assert embedlab(f"{words} --out model").status == 143
    assert "Resuming after epoch 2" in embedlab(f"{words} --out model").err
    assert files(workdir / "model") == files(workdir / "straight")


def test_a_model_may_only_segment(embedlab, workdir):
    write_treebank(workdir / "raw", size=40)
    trained = embedlab("tagger train raw --layers segments --epochs 2 --out model --json").json
    scored = embedlab("tagger evaluate model raw --json").json
    assert 0 < scored["metrics"]["test/words_f"] == trained["metrics"]["test/words_f"]
    assert "has no layers on words" in embedlab("vectors extract model --out vectors").err


def test_tag_prints_or_makes_a_run(embedlab, workdir, toy_folder):
    write(workdir / "in.txt", "the cafés see Ann .\n")
    printed = embedlab("tagger tag", toy_folder, "in.txt").out
    assert printed.split("\n")[4] == "2\tcafés\t_\tNOUN\tNNS\tNumber=Plur\t_\t_\t_\tNER=O"
    result = embedlab("tagger tag --out tagged --json", toy_folder, "in.txt").json
    assert result["metrics"] == {"sentences": 1, "words": 5}
    assert (workdir / "tagged" / "tagged.conllu").read_text(encoding="utf-8") == printed
    assert embedlab("tagger tag --json", toy_folder, "in.txt").status == 2


def test_tag_answers_each_line_of_standard_input_before_the_next(toy_folder):
    command = [*COMMAND, "tag", toy_folder, "--format", "tokens"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(b"the dog\n")
        assert process.stdout.readline().startswith(b"1\tthe\t_\tDET")
        process.stdout.close()  # as `head` does
        process.stdin.write(b"the dog\n")
        process.stdin.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("prepare bad.conllu --out x", "bad.conllu:1: expected the 10"),
        ("train plain.txt --out x", "has no tags"),
        ("train plain.txt --out x --augment lowercse", "Did you mean 'lowercase'"),
        ("train plain.txt --out x --columns upos", "name form"),
        ("train plain.txt --out x -S min_batch_size=9 -S max_batch_size=8", "is above"),
        ("evaluate MODEL plain.txt --whole", "no dev or test sentence has tags"),
        ("evaluate MODEL plain.txt --whole --raw", "`raw` needs raw text"),
        ("tag MODEL missing.txt", "missing.txt: no such file"),
    ],
)
def test_a_mistake_gets_one_message(embedlab, workdir, toy_folder, words, message):
    write(workdir / "bad.conllu", "1\ta\n")
    write(workdir / "plain.txt", "no\ntags\n")
    outcome = embedlab("tagger " + words.replace("MODEL", str(toy_folder)))
    assert outcome.status == 1
    assert message in outcome.err
    assert not (workdir / "x").exists()


def test_a_killed_training_carries_on_to_the_same_bytes(embedlab, client, workdir):
    write(workdir / "train.conllu", conllu(sentences(300)))
    words = "train train.conllu --epochs 12 -S dim=16 -S patience=12 -S checkpoint_seconds=0"
    with subprocess.Popen([*COMMAND, *words.split(), "--out", "model"]) as process:
        while process.poll() is None and not list(workdir.glob(".embedlab/**/state.safetensors")):
            time.sleep(0.01)
        process.kill()
    resumed = embedlab(f"tagger {words} --out model --json")
    assert "Resuming after epoch" in resumed.err
    assert len(client.get_metric_history(resumed.json["run_id"], "train/loss")) == 12
    assert embedlab(f"tagger {words} --out straight").status == 0
    assert files(workdir / "model") == files(workdir / "straight")


def test_a_saved_tagger_never_imports_its_augmenter(embedlab, workdir, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    write(
        workdir / "noisy.py", "open('imported', 'w').close()\ndef same(example): return example\n"
    )
    write(workdir / "a.conllu", conllu(sentences(3)))
    assert embedlab("tagger train a.conllu --out m --epochs 1 --augment noisy:same").status == 0
    (workdir / "imported").unlink()
    del sys.modules["noisy"]
    assert embedlab("tagger tag m a.conllu").status == 0
    assert not (workdir / "imported").exists()


def test_the_turkish_sample_has_its_authors_splits(embedlab, workdir):
    assert embedlab("samples turkish --out sample").status == 0
    counts = read_corpus(workdir / "sample").counts()
    assert [counts[f"{name}/sentences"] for name in ("train", "dev", "test")] == [3881, 485, 485]


def test_dvc_builds_a_corpus_and_a_tagger_from_params(workdir):
    def dvc(words):
        return subprocess.run(["dvc", *words.split()], check=True, capture_output=True).stdout

    yaml = YAML()
    stages = yaml.load(CHECKOUT / "dvc.yaml")["stages"]
    yaml.dump({"stages": {name: stages[name] for name in ("corpora", "taggers")}}, Path("dvc.yaml"))
    entries = {
        "corpora": {"toy": {"path": "raw"}},
        "taggers": {"small": {"corpus": "toy", "dim": 16, "layers": ["upos"]}},
    }
    yaml.dump(entries, Path("params.yaml"))
    shutil.copytree(CHECKOUT / "src", "src", ignore=shutil.ignore_patterns("__pycache__"))
    write_splits(workdir / "raw", toy_corpus())
    dvc("init --no-scm")
    dvc("repro")
    assert json.loads(dvc("status --json")) == {}
    metrics = json.loads(Path("reports/taggers/small/metrics.json").read_text())
    assert metrics["test/upos"] > 0.95
