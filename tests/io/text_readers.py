"""Every reader of text files, each with a clean example. All return plain, comparable values."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from embedlab.arrays.data.build import from_tables, from_vectors
from embedlab.arrays.seedot.program import read_program
from embedlab.arrays.settings import BuildSettings
from embedlab.io.label_arrays import Names
from embedlab.io.text import read_lines
from embedlab.kge.data.details.text_files import with_names
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.prepare import read_graph
from embedlab.kge.data.readers.id_maps import read_id_map
from embedlab.kge.data.settings import PrepareSettings
from embedlab.kge.settings import AnswerSettings
from embedlab.numeric.labelled_vectors import Vectors
from embedlab.pipeline.params import Params
from embedlab.tagger.data.formats.sentence_files import stream_sentences
from embedlab.tagger.data.prepare import read_held_out
from embedlab.tagger.settings import PrepareSettings as CorpusSettings
from embedlab.tagger.settings import TagSettings

WORDS = ["Köln", "東京", "القاهرة", "Москва"]
A, B, C, D = WORDS
LABELS = Labels(Names(WORDS), Names(["near"]))


def graph(path, encoding, **settings):
    read = read_graph(path, PrepareSettings.parse({"encoding": encoding, **settings}))
    entities, relations = read.labels.entities, read.labels.relations
    triples = sorted((entities[h], relations[r], entities[t]) for h, r, t in read.facts())
    types = {name: [entities[i] for i in ids] for name, ids in read.labels.types.items()}
    return triples, types, None if read.triple_weights is None else sorted(read.triple_weights)


def wide_table(path, encoding):
    return graph(path, encoding, pairs=[{"head": "home_town", "relation": "near", "tail": "twin"}])


def types(path, encoding):
    (triples := path.with_name("triples.tsv")).write_text(f"{A}\tnear\t{B}\n", encoding, "replace")
    return graph(triples, encoding, types=path)[1]


def import_query_files():
    # This imports PyTorch, which the test of limits must do without, so it is deferred.
    from embedlab.kge.prediction import query_files

    return query_files


def candidates(path, encoding):
    return import_query_files().choose_candidates(
        AnswerSettings(candidates=str(path), encoding=encoding), LABELS
    )


def arrays(built):
    return sorted(np.concatenate([*built.arrays.values()]).tolist()), [*built.classes.values()]


def vector_labels(path, encoding):
    vectors = Vectors(WORDS, np.eye(4, dtype=np.float32))
    settings = BuildSettings(labels_encoding=encoding, test_share=0.5)
    return arrays(from_vectors(vectors, LABELS.entities.find, path, settings))


def corpus(path, encoding):
    examples = read_held_out([path], CorpusSettings(encoding=encoding), whole=True).test
    return [(example.words, example.tags) for example in examples]


def text_to_tag(path, encoding):
    lines = read_lines(path, encoding, newline="\n")
    return [s.text() for s in stream_sentences(lines, path, TagSettings(), segmenter=None)]


def program(path, encoding):
    declarations = read_program(path, encoding).declarations
    return [(d.name, d.shape, [number.value for number in d.numbers]) for d in declarations]


@dataclass(frozen=True)
class Reader:
    name: str
    """The name of the example file."""
    read: Callable[[Path, str], object]
    text: str
    holds: str
    """Text that the printed result must contain."""
    table: bool = False
    """Whether the example is a tab-separated table with a header."""
    setting: str | None = "encoding"


READERS = {
    "triples": Reader(
        "g.tsv",
        graph,
        f"head\trelation\ttail\tweight\n{A}\tnear\t{B}\t0.5\n{C}\tnear\t{D}\t2\n",
        f"('{A}', 'near', '{B}')",
        table=True,
    ),
    "bare triples": Reader("g.txt", graph, f"{A} near {B}\n{C} near {D}\n", f"('{A}', 'near',"),
    "edge list": Reader(
        "e.csv",
        graph,
        f"source\ttarget\tvalue\n{A}\t{B}\t0.5\n{C}\t{D}\t2\n",
        f"('{A}', 'linked_to', '{B}')",
        table=True,
    ),
    "triples in JSON lines": Reader(
        "g.jsonl",
        graph,
        f'{{"subject": "{A}", "predicate": "near", "object": "{B}"}}\n'
        f'{{"object": "{D}", "subject": "{C}", "predicate": "near", "negated": false}}\n',
        f"('{C}', 'near', '{D}')",
    ),
    "Turtle": Reader(
        "g.ttl",
        graph,
        f'@prefix x: <x:> .\nx:{A} x:near x:{B}, [ a x:Town ] ;\n  x:label "Cologne"@en .\n',
        f"('x:{A}', 'x:near', 'x:{B}')",
    ),
    "OBO": Reader(
        "g.obo",
        graph,
        f'format-version: 1.2\n\n[Term]\nid: T:1\nname: {A}\ndef: "{B}" []\nis_a: T:2 ! town\n',
        "('T:1', 'is_a', 'T:2')",
    ),
    "wide table": Reader(
        "w.csv",
        wide_table,
        f"home town\tyear\ttwin\n{A}\t1963\t{B}\n{C}\t1990\t{D}\n",
        f"'home_town': ['{A}', '{C}']",
        table=True,
    ),
    "types": Reader(
        "t.tsv", types, f"entity\ttype\n{A}\ttown\n{B}\tcity\n", f"'town': ['{A}']", table=True
    ),
    "id map": Reader(
        "entities.tsv",
        lambda path, encoding: list(read_id_map(path, PrepareSettings(encoding=encoding))),
        f"id\tlabel\n1\t{A}\n0\t{B}\n2\t{C}\n",
        str([B, A, C]),
        table=True,
    ),
    "names": Reader(
        "n.tsv",
        lambda path, encoding: with_names(LABELS, path, encoding).names.array.to_pylist(),
        f"label\tdisplay name\n{A}\tCologne\n{B}\tTokyo\n",
        str(["Cologne", "Tokyo", None, None]),
        table=True,
    ),
    "queries": Reader(
        "q.tsv",
        lambda path, encoding: import_query_files().read_queries(path, LABELS, encoding),
        f"head\trelation\ttail\n{A}\tnear\t?\n?\tnear\t{D}\n",
        "3",
        table=True,
    ),
    "candidates": Reader("c.txt", candidates, f"entity\n{A}\n{D}\n", str([A, D]), table=True),
    "array table": Reader(
        "a.csv",
        lambda path, encoding: arrays(from_tables(path, BuildSettings(encoding=encoding))),
        "town\tx\ty\n" + "".join(f"{WORDS[i % 4]}\t{i}.25\t{-i}\n" for i in range(12)),
        "[0.0, 4.25, -4.0]",
        table=True,
    ),
    "vectors' labels": Reader(
        "l.tsv",
        vector_labels,
        f"word\ttag\n{A}\tx\n{B}\ty\n{C}\tx\n{D}\ty\n",
        "[0.0, 1.0, 0.0, 0.0, 0.0]",
        table=True,
        setting="labels_encoding",
    ),
    "columns": Reader(
        "c.txt",
        corpus,
        f"word\tupos\tner\n{A}\tPROPN\tB-LOC\nfell\tVERB\tO\n\n{C}\tPROPN\tB-LOC\n",
        f"('{A}', 'fell')",
        table=True,
    ),
    "CoNLL-U": Reader(
        "c.conllu",
        corpus,
        f"# text = {A}s {B}\n1-2\t{A}s\t_\t_\t_\t_\t_\t_\t_\t_\n"
        f"1\t{A}\t{A}\tPROPN\tNE\tCase=Nom\t3\tnmod\t_\tNER=B-LOC\n"
        "2\ts\t_\tPART\t_\t_\t1\tcase\t_\tNER=O\n"
        f"3\t{B}\t_\tNOUN\t_\t_\t0\troot\t_\tNER=O\n\n1\t{C}\t_\tX\t_\t_\t_\t_\t_\t_\n",
        "'head': (3, 1, 0)",
    ),
    "spaCy JSON": Reader(
        "c.json",
        corpus,
        f'[{{"paragraphs": [{{"raw": "{A} {B}", "sentences": [{{"tokens": [\n'
        f'{{"orth": "{A}", "tag": "NE", "ner": "U-LOC", "head": 1, "dep": "nmod"}},\n'
        f'{{"orth": "{B}", "pos": "NOUN", "head": 0, "dep": "ROOT"}}\n]}}]}}]}}]\n',
        "'head': (2, 0)",
    ),
    "CoNLL-U Plus": Reader(
        "c.conllup",
        corpus,
        f"# global.columns = ID FORM NE\n1\t{A}\t1:LOC\n2\t{B}\t1\n3\tfell\t*\n",
        "('B-LOC', 'I-LOC', 'O')",
    ),
    "offsets": Reader(
        "c.jsonl",
        corpus,
        f'{{"id": 1, "text": "{A} fell.", "label": [[0, 4, "LOC"]]}}\n'
        f'{{"text": "In {B}", "spans": [{{"start": 3, "end": 5, "label": "LOC"}}]}}\n',
        "('B-LOC', 'O', 'O')",
    ),
    "Label Studio": Reader(
        "c.json",
        corpus,
        f'[{{"data": {{"text": "{A} fell"}}, "annotations": [{{"result": [\n{{"type": "labels", '
        f'"value": {{"start": 0, "end": 4, "text": "{A}", "labels": ["LOC"]}}}}]}}]}}]\n',
        "('B-LOC', 'O')",
    ),
    "lists of tokens": Reader(
        "c.jsonl",
        corpus,
        f'{{"tokens": ["{A}", "fell"], "ner_tags": ["B-LOC", "O"], "head": [2, 0]}}\n'
        f'{{"tokens": ["{B}"], "ner_tags": ["U-LOC"], "head": [0], "doc_id": 2}}\n',
        "'head': (2, 0)",
    ),
    "running text": Reader(
        "t.txt", text_to_tag, f"{A} is old. So is\n{D}.\n\nAnd {B}, too.\n", f"text = {A} is old."
    ),
    "SeeDot": Reader(
        "p.sd",
        program,
        f"// {A} {B}\nlet X = (2, 1) in [-1.0, 1.5] in\nlet zeta = 0.5 in\nzeta * X\n",
        "('X', (2, 1), [-1.0, 1.5])",
    ),
    "params.yaml": Reader(
        "params.yaml",
        lambda path, _: Params(path).entries,
        f"graphs:\n  towns: &towns\n    path: {A}.tsv\n    missing: ['-', \"{B}\"]  # none\n"
        "  more: {<<: *towns, split_seed: 1}\nkge:\n  small: {graph: towns, margin: 1e-1}\n",
        f"['-', '{B}']",
        setting=None,
    ),
}
