"""The code paths for large graphs, tested on small graphs by shrinking the block sizes."""

import csv
import io
import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
import psutil
import pytest
import torch
from scipy.stats import gmean

from embedlab import EmbedlabError, memory
from embedlab.io import text
from embedlab.io.label_arrays import Names
from embedlab.io.tables import open_table
from embedlab.kge import TrainSettings, evaluate, read_graph, train
from embedlab.kge.data.readers import numbering
from embedlab.kge.data.triples import distinct
from embedlab.kge.evaluation.ranking import draw_candidates
from embedlab.kge.prediction import scoring
from embedlab.kge.training import shuffling
from embedlab.kge.training.recipes import resolve_settings
from embedlab.kge.training.sampling import Sampler
from embedlab.numeric import memmap, tensors
from embedlab.numeric.memmap import scratch_array
from embedlab.settings import SEPARATORS
from tests.kge.graphs import facts, random_graph, random_model, write_shop

GRAPH = random_graph(entities=50, relations=5, triples=700, weighted=True)


def outcome(read):
    try:
        return read()
    except EmbedlabError as error:
        return str(error)


@pytest.mark.parametrize("separator", SEPARATORS)
@pytest.mark.parametrize("seed", range(12))
def test_reading_in_blocks_gives_the_same_cells_as_reading_rows(
    tmp_path, monkeypatch, separator, seed
):
    rng, saved, mark = random.Random(seed), io.StringIO(), SEPARATORS[separator]
    quoting = separator in ("comma", "semicolon")
    letters = "abé\u00a0" + (' ,;"\n' if quoting and seed % 2 else "")
    rows = [["".join(rng.choices(letters, k=2)) for _ in range(3)] for _ in range(30)]
    rows += [[], ["", ""], ["h", "r", "t"], ["x", " y", "z", "", " "], ["a", "b"] * (seed % 5 == 0)]
    rng.shuffle(rows)
    options = {"delimiter": mark, "lineterminator": "\n"}
    if not quoting:
        options |= {"quoting": csv.QUOTE_NONE, "escapechar": "\\"}
    csv.writer(saved, **options).writerows([["Title"], ["h", "r", "t"], *rows])
    (tmp_path / "t").write_text(saved.getvalue())
    table = open_table(tmp_path / "t", separator=separator, is_header=["h", "r", "t"].__eq__)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", rng.choice([1, 20, 1000]))

    def in_blocks():
        lines, *cells = table.whole_columns(0, 1, 2)
        return [(n, row) for n, *row in zip(lines, *(c.to_pylist() for c in cells), strict=True)]

    assert outcome(in_blocks) == outcome(lambda: list(table.rows()))


def test_a_graph_is_the_same_however_it_is_cut(tmp_path, monkeypatch):
    path = write_shop(tmp_path / "shop.tsv")
    whole = read_graph(path)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 300)
    monkeypatch.setattr(numbering, "LEAST_ROUND", 40)
    monkeypatch.setattr(memmap, "BLOCK_VALUES", 50)
    cut = read_graph(path)
    assert facts(cut) == {tuple(line.split("\t")) for line in path.read_text().splitlines()}
    assert facts(cut, "test") == facts(whole, "test")
    path.write_text(path.read_text() + "a\t\tb\n")
    with pytest.raises(EmbedlabError, match=r"shop.tsv:961: the relation is empty"):
        read_graph(path)


@pytest.mark.parametrize("clashing", [False, True])
def test_labels_get_one_number_each_even_if_their_hashes_clash(monkeypatch, clashing):
    rng, hashed = random.Random(0), numbering._hashed
    monkeypatch.setattr(numbering, "LEAST_ROUND", 100)
    monkeypatch.setattr(numbering, "_FEW_LABELS", 300)
    if clashing:
        monkeypatch.setattr(numbering, "_hashed", lambda c, salt: hashed(c, salt) % (9 << 4 * salt))
    added = [
        ["".join(rng.choices("aé", k=rng.randrange(20))) for _ in range(rng.randrange(60))]
        for _ in range(80)
    ]
    with ThreadPoolExecutor(1) as worker:
        counter = numbering.Numbering(worker)
        for labels in added:
            counter.add(Names(labels).array)
        names, ids = counter.finish()
    assert [[names[index] for index in part] for part in ids] == added
    assert len(names) == len(set().union(*added))


@pytest.mark.parametrize("scale", [1, 2**28])
def test_distinct_triples_of_any_size(scale):
    triples = np.random.default_rng(0).integers(4, size=(99, 3), dtype=np.int32) * scale
    assert distinct(triples).tolist() == sorted(map(list, set(map(tuple, triples.tolist()))))


@pytest.mark.parametrize("count", [0, 1, 150_000])
def test_names_are_saved_as_plain_json_and_found_again(tmp_path, count):
    labels = [f'é"\n,{number}' for number in range(count)]
    Names(labels).save(tmp_path / "names.json")
    assert json.loads((tmp_path / "names.json").read_bytes()) == labels
    names = Names.load(tmp_path / "names.json")
    assert list(names) == labels
    assert [names.find(label) for label in [*labels[::997], "x"]] == [*range(0, count, 997), None]
    if labels:
        assert repr(labels[-1]) in names.suggest("x" + labels[-1][1:])


def test_passes_over_a_file_keep_little_of_it_in_memory(tmp_path):
    def resident():
        return sum(m.rss for m in psutil.Process().memory_maps() if str(tmp_path) in m.path)

    array = scratch_array((2**20, 24), np.float32, tmp_path)
    array[:, 0] = np.arange(len(array))
    assert resident() >= array.nbytes
    list(tensors.pieces(torch.from_numpy(array)))
    read = (block.sum() for _, block in memmap.row_blocks(array))
    assert max(resident() for _ in islice(read, 0, None, 70)) < array.nbytes / 3
    ids = np.arange(0, len(array), 9)
    assert memmap.take_rows(array, ids)[:, 0].tolist() == ids.tolist()
    assert resident() == 0


@pytest.mark.parametrize("by_relation", [False, True])
def test_each_example_is_sampled_once_over_all_parts(monkeypatch, by_relation):
    monkeypatch.setattr(shuffling, "PART_TRIPLES", 100)
    settings = TrainSettings(dim=2, batch_size=8, chunk_size=4, loss="margin", reciprocal=True)
    sampler = Sampler(GRAPH, resolve_settings(settings, GRAPH), by_relation=by_relation)
    seen = Counter()
    for batch in (b for s in range(sampler.batch_groups) for b in sampler.draw(2, s).batches()):
        parts = np.broadcast_arrays(batch.anchors, batch.relations, batch.answers, batch.weights)
        seen.update(map(tuple, np.stack(parts, -1)[batch.weights > 0].tolist()))
    weights = np.float32(GRAPH.triple_weights / gmean(np.float64(GRAPH.triple_weights)))
    forward = np.column_stack([GRAPH.train, weights]).tolist()
    assert seen == Counter([*map(tuple, forward), *((t, r + 5, h, w) for h, r, t, w in forward)])


def test_a_table_and_its_copies_in_files_train_to_the_same_weights(monkeypatch, tmp_path):
    settings = TrainSettings(dim=16, epochs=4, checkpoint_seconds=0)
    expected = train(GRAPH, settings).weights.tensors()
    monkeypatch.setattr(tensors, "SPARE_BYTES", 0)
    monkeypatch.setattr(tensors, "PIECE_BYTES", 512)
    for _ in ("afresh", "from the last checkpoint"):
        model = train(GRAPH, settings.model_copy(update={"table": "file"}), checkpoints=tmp_path)
        torch.testing.assert_close(model.weights.tensors(), expected, rtol=0, atol=0)
    assert [path.name for path in tmp_path.iterdir()] == ["state.safetensors"]


def test_what_cannot_fit_is_refused_and_the_remedy_works():
    graph = random_graph(entities=50_000, relations=2, triples=100)
    limits = {"dim": 400, "epochs": 1, "averaging": 0, "memory_gb": 0.2, "sample_candidates": 9}
    with pytest.raises(EmbedlabError, match=r"there is 200 MB.* take 80 MB. Try `table: file`"):
        train(graph, TrainSettings(**limits))
    assert train(graph, TrainSettings(**limits, table="file")).metrics["train/epochs"] == 1


@pytest.mark.parametrize("model", ["rescal", "transr"])
def test_a_relation_of_40_gb_is_refused_before_any_is_made(model):
    with pytest.raises(EmbedlabError, match="this training needs about"):
        train(GRAPH, TrainSettings(model=model, dim=100_000, memory_gb=8))


def test_a_containers_page_cache_counts_as_free_memory(tmp_path):
    (tmp_path / "memory.max").write_text("1000\n")
    (tmp_path / "memory.stat").write_text("anon 300\nfile 600\nshmem 50\n")
    assert memory.room_in(tmp_path) == 650


def test_a_checkpoint_that_cannot_be_saved_is_one_warning(tmp_path, caplog):
    (tmp_path / "state.partial").mkdir()
    train(GRAPH, TrainSettings(dim=4, epochs=3, checkpoint_seconds=0), checkpoints=tmp_path)
    assert caplog.text.count("no checkpoint could be saved") == 1


def test_sampled_ranks_are_those_among_the_sample_and_say_so():
    model, known = random_model(GRAPH, "distmult"), set(map(tuple, GRAPH.facts().tolist()))
    rows, relations = model.weights.entities.numpy(), model.weights.relations.numpy()
    candidates, ranks = draw_candidates(50, None, 20)[0], []
    for h, r, t in GRAPH.test.tolist():
        for others in ([(e, r, t) for e in candidates], [(h, r, e) for e in candidates]):
            triples = [(h, r, t), *(triple for triple in others if triple not in known)]
            truth, *scores = (rows[a] * rows[c] @ relations[b] for a, b, c in triples)
            ranks.append(1 + sum(score > truth for score in scores))
    found = evaluate(model, GRAPH, splits=["test"], sample_candidates=20).metrics
    assert found["test/sampled_candidates.20/mean_rank"] == pytest.approx(np.mean(ranks))
    assert "test/mrr" not in found
    assert (
        evaluate(model, GRAPH, sample_queries=10).metrics["test/sampled_queries.10/queries"] == 10
    )
    assert "test/mrr" in evaluate(model, GRAPH, sample_candidates=50, sample_queries=40).metrics


def test_predictions_are_the_same_in_small_blocks(monkeypatch):
    model = random_model(GRAPH, "transe", norm=1)
    whole = model.predict(head="e1", relation="r2", top=12)
    monkeypatch.setattr(scoring, "MAX_BLOCK_CANDIDATES", 7)
    assert model.predict(head="e1", relation="r2", top=12) == whole


def test_a_large_table_is_rounded_in_pieces_by_its_whole_range(monkeypatch):
    monkeypatch.setattr(tensors, "SPARE_BYTES", 0)
    monkeypatch.setattr(tensors, "PIECE_BYTES", 100)
    model = random_model(GRAPH, "distmult")
    model.weights.entities.uniform_(-1.9, 1.9, generator=torch.Generator().manual_seed(0))
    model.weights.entities[-1, 0] = 3.0  # two bits for the whole part, and five for the rest
    expected = (model.weights.entities * 32).round() / 32
    assert torch.equal(model.quantised(8).weights.entities, expected)


def test_training_never_ends_worse_than_the_model_it_started_from(tmp_path):
    graph = read_graph(write_shop(tmp_path / "shop.tsv"))
    earlier = train(graph, TrainSettings(dim=16, epochs=10))
    later = train(graph, TrainSettings(epochs=1, learning_rate=30), init_from=earlier)
    assert later.metrics["train/best_epoch"] == 0
    assert torch.equal(later.weights.entities, earlier.weights.entities)
    unchecked = replace(graph, valid=graph.valid[:0])
    assert train(unchecked, TrainSettings(epochs=1), init_from=earlier).metrics["train/best_epoch"]


def test_a_norm_is_refused_where_there_is_none():
    with pytest.raises(EmbedlabError, match="rotate has no `norm`"):
        train(GRAPH, TrainSettings(model="rotate", norm=1))


def test_one_large_row_does_not_round_the_others_to_zero():
    model = random_model(GRAPH, "distmult")
    entities = model.weights.entities
    entities[-1] *= 10_000
    error = (model.quantised(8).weights.entities - entities).abs().amax(dim=1)
    assert (error <= entities.abs().amax(dim=1) / 64).all()
