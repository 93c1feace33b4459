"""Small stand-ins for the files and folders that the manual's examples name."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import torch

from embedlab import Vectors, vectors
from tests.arrays.folders import blobs
from tests.kge.graphs import write_dglke
from tests.tagger.corpora import documents, write_jsonl
from tests.tagger.treebanks import treebank, write_treebank

QUICKLY = "--dim 8 --epochs 2"


def triples(*facts):
    """Return a function that writes a graph with `facts` and more triples of their relations."""

    def write(path):
        others = itertools.product(range(12), facts, range(1, 6))
        rows = [(f"h{n}", r, f"{t} {(n * k) % 12}") for n, (_, r, t), k in others]
        path.write_text("".join("\t".join(row) + "\n" for row in [*facts, *rows]))

    return write


def genes(path):
    rows = itertools.product(["FBN1", *"ABCDEFGHIJK"], range(8))
    signs = ["Arachnodactyly", "Myopia", "Scoliosis", *"nopqrstuvwxyz"]
    cells = [(gene, signs[(n * k) % 16], f"D{(n + k) % 9}") for n, (gene, k) in enumerate(rows)]
    lines = (
        f"{gene}\t{relation}\t{tail}\tgene\t{kind}\n"
        for gene, sign, disease in cells
        for relation, tail, kind in (("has", sign, "phenotype"), ("causes", disease, "disease"))
    )
    path.write_text("head\trelation\ttail\thead_type\ttail_type\n" + "".join(lines))


def text(content):
    return lambda path: path.write_text(content, encoding="utf-8")


def small_treebank(path):
    write_treebank(path, size=8)


def word_vectors(path):
    words = ["kitap", "the", "dog", "saw", "."]
    vectors.write(Vectors(words, blobs(len(words))[:, 1:]), path)


def table(path):
    rows = (f"{n},{row[1]},{row[2]},{'abc'[int(row[0])]}\n" for n, row in enumerate(blobs(40)))
    path.write_text("id,length,width,species\n" + "".join(rows))


def new_features(path):
    np.save(path, np.ones((3, np.load("normalised/mean.npy").size)))


def opennmt(path):
    name = "{}.embeddings.make_embedding.emb_luts.0.weight".format
    weights = {name(part): torch.ones(2, 3) for part in ("encoder", "decoder")}
    torch.save({"model": weights, "vocab": {"src": ["a", "b"], "tgt": ["c", "d"]}}, path)


def dglke_checkpoint(path):
    write_dglke(path, Path("data/my"))
    Path("data/my/test.tsv").write_text("0\t0\t1\n")


def copy_of(name):
    return lambda path: shutil.copy(name, path)


def tickets(path):
    kinds = {"billing": "I was charged {} times", "delivery": "My parcel is {} days late"}
    rows = (f"{label},{text.format(n)}\n" for label, text in kinds.items() for n in range(9))
    path.write_text("label,text\n" + "".join(rows))


def annotated(count, seed):
    return lambda path: write_jsonl(path, documents(count, seed=seed))


DRUGS = triples(("aspirin", "treats", "pain"), ("a", "r", "b"))
STAND_INS = {
    "my.tsv": DRUGS,
    "data/drugs.tsv": DRUGS,
    "bigger.tsv": triples(("aspirin", "treats", "pain"), ("a", "r", "b"), ("new", "to", "us")),
    "new.tsv": text("ibuprofen\ttreats\tpain\n"),
    "new-descriptions.tsv": text("naproxen\ta drug against pain and swelling\n"),
    "tickets.csv": tickets,
    "shop.tsv": triples(("ann", "buys", "tea")),
    "genes.tsv": genes,
    "graph": "kge prepare my.tsv",
    "data/graphs/hpo": "kge prepare genes.tsv",
    "models/kge/complex": f"kge train data/graphs/hpo {QUICKLY}",
    "models/kge/reranked": "kge rerank models/kge/complex data/graphs/hpo",
    "models/kge/transe": f"kge train data/graphs/hpo --model transe {QUICKLY}",
    "models/kge/rotate": f"kge train data/graphs/hpo --model rotate {QUICKLY}",
    "ckpts/RotatE_my_0": dglke_checkpoint,
    "my.conllu": text(treebank(12)),
    "doccano.jsonl": annotated(12, seed=0),
    "more.jsonl": annotated(4, seed=1),
    "notes.jsonl": annotated(6, seed=2),
    "UD_English-EWT": small_treebank,
    "cc.en.300.vec": word_vectors,
    "words.vec": word_vectors,
    "words.txt": text("kitap\ndog\n"),
    "models/taggers/turkish": f"tagger train data/samples/turkish {QUICKLY}",
    "data/samples/turkish": "samples turkish",
    "exports/vectors/words": "vectors extract models/taggers/turkish",
    "model_step_1000.pt": opennmt,
    "train.en": text("Good morning\nThank you\n"),
    "train.de": text("Guten Morgen\nDanke\n"),
    "data-train-00000-of-00100": copy_of("data/records/ende/train-00000-of-00001.tfrecord"),
    "vocab.ende.32768": copy_of("data/records/ende/vocab.txt"),
    "iris.csv": table,
    "new.npy": new_features,
}
"""For each name, the function that writes it, or the embedlab command that makes it."""
EARLIER_WORK = {"guides/runs": ["models/kge/rotate", "models/taggers/turkish"]}
"""The outputs whose runs a page assumes to exist before its first example."""


def few_sentences(data):
    sentences = data.strip().split(b"\n\n")
    sentences.sort(key=lambda lines: b"\tkitap\t" not in lines)  # the examples ask about it
    return b"\n\n".join([*sentences[:10], b""])


def few_genes(data):
    header, *rows = data.splitlines(keepends=True)
    return b"".join([header, *[row for row in rows if b"\tFBN" in row][::4]])


def few_rows(data):
    return b"".join(data.splitlines(keepends=True)[::100])


SHORTENED = {"phenotypes": few_rows, "turkish": few_sentences, "hpo": few_genes}
"""The function that shortens each file of a sample, so that the examples train quickly."""
