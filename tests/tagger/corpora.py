"""A toy language for tests. `duck` is a noun or a verb, and only its neighbours say which."""

import json
import random

from embedlab.tagger import Corpus, Example, PrepareSettings
from embedlab.tagger.data.prepare import read_held_out

NOUNS = ["dog", "café", "duck", "run", "bird", "watch"]
VERBS = ["see", "duck", "run", "like", "watch"]
NAMES = {"PER": [["Ann"], ["Bob", "Smith"]], "LOC": [["Rome"], ["New", "York", "City"]]}


def sentence(rng):
    def phrase():
        if rng.random() < 0.6:
            plural = rng.random() < 0.5
            noun = rng.choice(NOUNS) + "s" * plural
            tags = ("NNS", "Number=Plur") if plural else ("NN", "Number=Sing")
            return [("the", "DET", "DT", "Definite=Def", "O"), (noun, "NOUN", *tags, "O")]
        kind = rng.choice(list(NAMES))
        return [
            (word, "PROPN", "NNP", "Number=Sing", f"{'I' if index else 'B'}-{kind}")
            for index, word in enumerate(rng.choice(NAMES[kind]))
        ]

    rows = [*phrase(), (rng.choice(VERBS), "VERB", "VB", "VerbForm=Inf", "O"), *phrase()]
    words, *layers = zip(*rows, (".", "PUNCT", "$.$", "_", "O"), strict=True)
    return Example(words, dict(zip(("upos", "xpos", "feats", "ner"), layers, strict=True)))


def sentences(count, seed=0):
    rng = random.Random(seed)
    return [sentence(rng) for _ in range(count)]


def toy_corpus(size=160):
    return Corpus(sentences(size), sentences(30, seed=1), sentences(30, seed=2))


def row(number, form, upos="_", xpos="_", feats="_", misc="_"):
    return f"{number}\t{form}\t_\t{upos}\t{xpos}\t{feats}\t_\t_\t_\t{misc}\n"


def conllu(examples):
    lines = []
    for example in examples:
        layers = (example.layer(name) for name in ("upos", "xpos", "feats", "ner"))
        for number, (word, *tags, ner) in enumerate(zip(example.words, *layers, strict=True), 1):
            lines.append(row(number, word, *(t or "_" for t in tags), f"NER={ner}" if ner else "_"))
        lines.append("\n")
    return "".join(lines)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def read_whole(path):
    return read_held_out([path], PrepareSettings(), whole=True).test


def write_splits(folder, corpus):
    for name in ("train", "dev", "test"):
        write(folder / f"{name}.conllu", conllu(corpus.split(name)))
    return folder


def is_valid_bio(tags):
    pairs = zip(["O", *tags], tags, strict=False)
    return all(tag[0] != "I" or before[1:] == tag[1:] for before, tag in pairs)


def documents(count, seed=0):
    """Return texts of two sentences each, with their entities by offset, as doccano has them."""
    rng, found = random.Random(seed), []
    for number in range(count):
        text, label = f"Note {seed}{number}. ", []
        for example in (sentence(rng), sentence(rng)):
            for word, tag in zip(example.words, example.tags["ner"], strict=True):
                if tag[0] == "B":
                    label.append([len(text), None, tag[2:]])
                text += word
                if tag != "O":
                    label[-1][1] = len(text)
                text += " "
        found.append({"id": f"d{seed}-{number}", "text": text, "label": label})
    return found


def write_jsonl(path, records):
    return write(path, "".join(json.dumps(record) + "\n" for record in records))
