"""Fine-tuning, entities by offset, distilling, and choosing what to label.

python benchmarks/entities.py [PART…]

The parts are the keys of `TRAININGS`, `distil` and `suggest`. All of them take about 95 minutes.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import chain, groupby
from statistics import fmean

from embedlab import tagger
from harness import ENCODER, header, reference_data, row

ROBERTA = "distilbert/distilroberta-base"
EVERYTHING = "upos,xpos,feats,lemma,parse,segments"
TRAININGS = {
    "wnut": ("wnut17",),
    "wnut-minilm": ("wnut17", "--encoder", ENCODER),
    "wnut-roberta": ("wnut17", "--encoder", ROBERTA),
    "ncbi-roberta": ("ncbi_disease", "--encoder", ROBERTA),
    "ncbi-distilbert": ("ncbi_disease", "--encoder", "distilbert/distilbert-base-uncased"),
    "ncbi": ("ncbi_disease",),
    "ewt-minilm": ("en_ewt", "--encoder", ENCODER, "--layers", EVERYTHING),
    "ewt-roberta": ("en_ewt", "--encoder", ROBERTA, "--layers", EVERYTHING),
}


def run(folder, *arguments):
    """Run a `tagger` command, and return its metrics."""
    command = [sys.executable, "-m", "embedlab_cli", "tagger", *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command, cwd=folder))["metrics"]


def training(name):
    """Print the scores of one training, and the time of the whole command."""
    corpus, *flags = TRAININGS[name]
    source = reference_data("corpora", corpus)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        metrics = run(folder, "train", source, *flags, "--out", "model")
        spent = time.perf_counter() - start
        names = ["dev/ents_f", "test/ents_f", "test/ents_calibration_error"]
        if corpus == "en_ewt":
            metrics = run(folder, "evaluate", "model", source, "--raw")
            names = ["test/with_trained/upos", "test/with_trained/las"]
    scores = ", ".join(f"{key} {metrics[key]:.3f}" for key in names)
    row(name, f"{scores}; {spent:.0f} s; {metrics['test/words_per_second']:,.0f} words a second")


def abstracts():
    """Return NCBI's corpus, and its training sentences by abstract."""
    corpus = tagger.read_corpus(reference_data("corpora", "ncbi_disease"))
    return corpus, [list(group) for _, group in groupby(corpus.train, lambda e: e.paragraph)]


def text_of(abstract):
    return "".join(example.text for example in abstract)


def distil():
    """Keep the gold entities of every fifth abstract, and give the others as unlabelled text."""
    corpus, documents = abstracts()
    gold = replace(corpus, train=list(chain(*documents[::5])))
    texts = [text_of(each) for index, each in enumerate(documents) if index % 5]
    teacher = tagger.train(gold, tagger.TrainSettings(encoder=ENCODER))
    models = tagger.train(gold), teacher, tagger.distil(teacher, texts, gold)
    fast, slow, student = (tagger.evaluate(model, corpus.test).metrics() for model in models)
    share = (student["ents_f"] - fast["ents_f"]) / (slow["ents_f"] - fast["ents_f"])
    scores = " / ".join(f"{each['ents_f']:.3f}" for each in (fast, slow, student))
    speeds = [each["words_per_second"] for each in (slow, student)]
    row("distil: fast / teacher / student", f"{scores}: {share:.0%} of the lead")
    row(
        "Their words a second", f"{speeds[0]:,.0f} / {speeds[1]:,.0f}: {speeds[1] / speeds[0]:.0f}×"
    )


def suggest(seeds=(0, 1, 2), first=30, budget=15_000):
    """Train on `first` random abstracts, and then add `budget` words by each method."""
    corpus, documents = abstracts()

    def trained(chosen, seed):
        train = list(chain(*chosen))
        return tagger.train(replace(corpus, train=train), tagger.TrainSettings(seed=seed))

    def within_budget(ordered):
        words = 0
        for document in ordered:
            words += sum(map(len, document))
            if words > budget:
                return
            yield document

    scores = {"suggest": [], "random": []}
    for seed in seeds:
        shuffled = random.Random(seed).sample(documents, len(documents))
        labelled, pool = shuffled[:first], shuffled[first:]
        found = tagger.suggest(trained(labelled, seed), map(text_of, pool), len(pool))
        for name, ordered in (("suggest", [pool[each.index] for each in found]), ("random", pool)):
            model = trained([*labelled, *within_budget(ordered)], seed)
            scores[name].append(tagger.evaluate(model, corpus.test).metrics()["ents_f"])
    for name, found in scores.items():
        row(f"F1 after {name}", f"{fmean(found):.3f} ({', '.join(f'{f:.3f}' for f in found)})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*TRAININGS, "distil", "suggest"])
    header("Measure", "Result")
    for part in parser.parse_args().parts:
        if part in TRAININGS:
            training(part)
        else:
            {"distil": distil, "suggest": suggest}[part]()
