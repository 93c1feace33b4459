"""What users stored with a release opens, whole, in every later one.

Each archive in `released/` holds outputs of one format version, and the answers that its release
gave about them. Never change one. For a new version, this writes its archive, and fails once.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from embedlab.artifacts.manifest import FORMAT_VERSION
from embedlab.kge.settings import MODEL_NAMES
from tests.compatibility.every_job import OTHER_MODELS, run_every_job
from tests.kge.graphs import families

RELEASED = Path(__file__).with_name("released")
QUESTIONS = [
    *(
        f"kge predict {model} --queries queries.tsv --top 3 --include-known --format tsv"
        for model in (*MODEL_NAMES, "transe_l1")
    ),
    "kge predict imported --head zed --relation knows --format tsv",
    "kge predict complex --head Person::1 --relation buys --candidates Club --format tsv",
    "kge predict reranked --queries queries.tsv --top 3 --explain --format json",
    "kge predict families --head Ada --relation spoils --top 2 --explain --format json",
    "kge evaluate complex graph --json",
    "kge prepare graph --out again --json",
    "tagger prepare corpus --out corpus_again --json",
    "tagger evaluate parser corpus --json",
    "tagger tag parser text.txt --confidence",
    "tagger tag pretrained text.txt --confidence",
    "vectors similar npy/entities.npy Club::1 --top 3 --format tsv",
    "vectors similar word2vec dog --top 3 --format tsv",
    "vectors similar quantised/words.npy dog --top 3 --format tsv",
    "vectors extract parser --out words --json",
    "records inspect records --print-inputs --print-targets --limit 3",
    "arrays build word2vec --out arrays_again --json",
    "arrays normalise arrays --statistics normalised --out normalised_again --json",
    "arrays ranges probe --dataset-dir normalised --json",
    "seedot fix --seedot-file sd/input.sd --model-dir probe --dataset-dir normalised --check",
]
NUMBER = re.compile(r"-?\d+\.\d+(?:e-?\d+)?")


def answer(embedlab, question):
    outcome = embedlab(question)
    assert outcome.status == 0, outcome.err
    if "--json" not in question:
        return outcome.out
    found = outcome.json
    lines = {key: value for key, value in found["metrics"].items() if "second" not in key}
    return lines | {row["name"]: row["max"] for row in found.get("ranges", ())}


def with_keys_of(then, now):
    """Return the JSON value `now` without the keys, at any depth, that `then` lacks."""
    if isinstance(then, dict):
        return {key: with_keys_of(value, now[key]) for key, value in then.items()}
    if isinstance(then, list):
        return [with_keys_of(*pair) for pair in zip(then, now, strict=True)]
    return now


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_outputs_give_the_answers_that_they_gave(embedlab, workdir, version):
    archive = RELEASED / f"format_{version}.zip"
    if not archive.exists():
        write_archive(embedlab, workdir, archive)
        pytest.fail(f"{archive} was missing, and has been written. Commit it.")
    shutil.unpack_archive(archive)
    for question, then in json.loads(Path("answers.json").read_text("utf-8")).items():
        # Version 1 answered with entities of any type. This is the changelog's way to get that.
        as_then = version == 1 and question.startswith("kge predict")
        now = answer(embedlab, f"{question} --unrestricted" if as_then else question)
        if "--format tsv" in question:  # later releases may add columns at the end
            width = then.partition("\n")[0].count("\t") + 1
            now = "".join("\t".join(line.split("\t")[:width]) + "\n" for line in now.splitlines())
        if "--format json" in question:  # later releases may add keys
            then = json.dumps(json.loads(then))
            now = json.dumps(with_keys_of(json.loads(then), json.loads(now)))
        if isinstance(then, dict):  # later releases may add metrics
            assert {key: now[key] for key in then} == pytest.approx(then, abs=2e-3), question
        else:  # processors round differently
            assert NUMBER.split(now) == NUMBER.split(then), question
            found, stored = ([*map(float, NUMBER.findall(text))] for text in (now, then))
            assert found == pytest.approx(stored, abs=2e-3), question


def write_archive(embedlab, workdir, archive):
    rows = ("\t".join(triple).replace("elder 0", "Ada") for triple in families(60))
    Path("families.tsv").write_text("\n".join(rows))
    reranking = "kge rerank untaught families.tsv --out families --budget 256"
    untaught = "kge train families.tsv --dim 4 --epochs 1 --out untaught"
    printed = run_every_job(embedlab, [*OTHER_MODELS, untaught, reranking])
    assert printed[reranking]["metrics"]["rerank/ranker_kept"]
    Path("queries.tsv").write_text("Person::1\tbuys\t?\n?\tjoins\tClub::2\nPerson::3\t?\tClub::3\n")
    kept = workdir / ".kept"
    shutil.copytree(workdir, kept, ignore=shutil.ignore_patterns(".*", "mlflow.db*", "mlartifacts"))
    answers = {question: answer(embedlab, question) for question in QUESTIONS}
    (kept / "answers.json").write_text(json.dumps(answers, indent=1), "utf-8")
    shutil.make_archive(archive.with_suffix(""), "zip", kept)
