"""Labels that mean something to a spreadsheet, a terminal, matplotlib or C stay text."""

import csv
import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from embedlab import Vectors, vectors
from embedlab.io.plots import draw_confusion
from embedlab.kge.data.graph import Graph
from embedlab.kge.data.labels import Labels
from embedlab.kge.evaluation.plots import draw_by_relation
from tests.kge.graphs import random_model

ONE_LINE = [
    "=1+1",
    "@SUM(1)",
    "<b>",
    "[red]",
    ":smile:",
    "$x^2$",
    "$\\no$",
    "_hidden",
    "*/",
    '"??/',
]
SPELT_OUT = {"a\tb": r"a\tb", "c\nd": r"c\nd", "\x1b[2J": r"\x1b[2J"}
ODD = [*ONE_LINE, *SPELT_OUT]
DRAWN = {*ONE_LINE, "a·b", "c·d", "·[2J"}


@pytest.fixture
def drawn(monkeypatch):
    """What each saved picture has as plain text, whatever the user's own style says."""
    pictures, save = [], Figure.savefig

    def saving(figure, path):
        save(figure, path)
        plain = (t for t in figure.findobj(Text) if not (t.get_parse_math() or t.get_usetex()))
        pictures.append(Counter(text.get_text().strip() for text in plain))

    monkeypatch.setattr(Figure, "savefig", saving)
    monkeypatch.setitem(matplotlib.rcParams, "text.usetex", True)
    return pictures


def test_from_a_model_to_its_export_and_its_picture(embedlab, drawn):
    labels = Labels(ODD, ["r"], {label: [row] for row, label in enumerate(ODD)})
    triples = np.int32([[0, 0, 1]])
    random_model(Graph(labels, triples, triples[:0], triples[:0]), "distmult").save("model")
    assert embedlab("vectors extract model --tables entities --out x").status == 0
    assert vectors.read("x").labels == ODD
    assert set(drawn[0]) >= DRAWN  # the legend
    assert embedlab("vectors extract x --format projector --out p").status == 0
    rows = [line.split("\t") for line in Path("p/entities.metadata.tsv").read_text().splitlines()]
    assert rows[1:-3] == [[label, label] for label in ONE_LINE]
    assert [label for label, _ in rows[-3:]] == ["a_b", "c_d", "_[2J"]


def test_the_pictures_of_evaluations(tmp_path, drawn):
    draw_confusion(Counter({(label, label): 1 for label in ODD}), "upos", tmp_path / "a.png")
    row = {"split": "test", "direction": "both", "queries": 2, "mrr": 1}
    draw_by_relation([row | {"relation": label} for label in ODD], tmp_path / "b.png")
    assert set(drawn[0]) >= DRAWN
    assert set(drawn[1]) >= {f"{label} (2)" for label in DRAWN}


@pytest.fixture
def table(workdir):
    """Each label is a step further from the first than the one before it."""
    matrix = np.arange(len(ODD) + 1, dtype=np.float32)[:, None]
    vectors.write(Vectors(["[bold]", *ODD], matrix), "a.parquet")


def test_neighbours_on_the_terminal_and_in_a_spreadsheet(embedlab, table):
    command = "vectors similar a.parquet [bold] --metric l2 --top 99"
    for style in ("table", "tsv"):
        rows = [line.split() for line in embedlab(command, "--format", style).out.splitlines()]
        assert [row[::2] for row in rows[1:]] == [["[bold]", SPELT_OUT.get(x, x)] for x in ODD]
    assert [row["label"] for row in json.loads(embedlab(command, "--format", "json").out)] == ODD
    assert r"Did you mean '\x1b[2J'" in embedlab("vectors similar a.parquet", "\x1b[2K").err
    assert embedlab(command, "--out", "n").status == 0
    with Path("n/neighbours.csv").open(newline="") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["'=1+1", "'@SUM(1)", *ODD[2:]]


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
def test_a_c_program_prints_them_back(embedlab, table):
    assert embedlab("vectors quantise a.parquet --c-header --out q").status == 0
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "q/a.h"\nint main(void) {\n'
        '  for (int n = 1; n < EMBEDLAB_A_ROWS; n++) printf("%s|", embedlab_a_labels[n]);\n}\n'
    )
    subprocess.run(["cc", "-std=c99", "main.c", "-o", "main"], check=True)
    assert subprocess.check_output(["./main"], text=True).split("|")[:-1] == ODD
