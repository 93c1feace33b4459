import pytest

from embedlab.project.yaml_text import parse_value
from tests.kge.graphs import write_shop

GOOD = """\
graphs:
  shop:
    path: shop.tsv
kge:
  small:
    graph: shop
    dim: 8
    epochs: 2
    learning_rate: 1e-1
my_own_stage: {anything: 1}
"""


def test_flags_beat_the_entry_which_beats_the_defaults(embedlab, workdir, client):
    write_shop(workdir / "shop.tsv")
    (workdir / "params.yaml").write_text("\ufeff" + GOOD.replace("\n", "\r\n"))
    assert embedlab("check").out == "params.yaml is valid: graphs.shop, kge.small\n"
    embedlab("kge prepare --params graphs.shop --out data/graphs/shop")
    result = embedlab("kge train --params kge.small --out m --dim 4 -S epochs=1 --json").json
    run = client.get_run(result["run_id"])
    expected = {"dim": "4", "epochs": "1", "learning_rate": "0.1", "model": "complex"}
    assert expected.items() <= run.data.params.items()
    assert run.info.run_name.startswith("small: ")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("graphs:\n", "graphs: {}\n  # an example\n", "Delete the {} above"),
        (
            "dim: 8",
            "dims: 8",
            "params.yaml:7: kge.small: unknown setting 'dims'. Did you mean 'dim'?",
        ),
        (
            "epochs: 2",
            "epochs: two",
            "params.yaml:8: kge.small: epochs: Input should be a valid integer",
        ),
        ("graph: shop", "graph: shops", "params.yaml:6: kge.small: `graphs` has no entry 'shops'"),
        ("    graph: shop\n", "", "params.yaml:5: kge.small: `graph` is required"),
        ("small:", "lr0.5:", "params.yaml:5: kge.lr0.5: the name 'lr0.5' must be a letter"),
        ("small:", "2024:", "params.yaml:5: kge.2024: the name 2024 must be a letter"),
        ("graphs:", "graph:", "params.yaml:1: graph: unknown section. Did you mean 'graphs'?"),
        ("my_own", "predictions:\nmy_own", "params.yaml:10: predictions: expected named entries"),
        (
            "my_own",
            "samples: {hpoo: {}}\nmy_own",
            "params.yaml:10: samples.hpoo: unknown name. Did",
        ),
        ("epochs: 2", "model: nowhere:Net", "params.yaml:5: kge.small: no module 'nowhere'"),
        ("epochs: 2", "dim: 2", "params.yaml:8: this is not valid YAML"),
    ],
)
def test_faults_are_reported_with_their_line(embedlab, workdir, old, new, message):
    (workdir / "params.yaml").write_text(GOOD.replace(old, new))
    for command in ("check", "kge prepare --params graphs.shop --out g"):
        outcome = embedlab(command)
        assert outcome.status == 1
        assert message in outcome.err


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{path: models/kge/small/entities.npy}", None),
        ("{path: runs:/0123/model}", None),
        ("{path: models/kge/smal}", "and no stage makes it. Did you mean 'models/kge/small'?"),
        ("{path: shop.csv}", "path: there is no file or folder 'shop.csv'"),
        ("{path: shop.tsv, keep: words.txt}", "keep: there is no file or folder 'words.txt'"),
    ],
)
def test_a_later_entrys_wrong_path_stops_the_first_stage(
    embedlab, workdir, monkeypatch, entry, message
):
    write_shop(workdir / "shop.tsv")
    (workdir / "params.yaml").write_text(f"{GOOD}vectors:\n  last: {entry}\n")
    outcome = embedlab("check")
    assert outcome.status == bool(message)
    if message:
        assert outcome.err.startswith("error: params.yaml:12: vectors.last: ")
        assert message in outcome.err
        monkeypatch.setenv("DVC_STAGE", "graphs@shop")
        assert embedlab("kge prepare --params graphs.shop --out g").err == outcome.err


def test_an_input_that_dvc_can_fetch_need_not_be_here(embedlab, workdir):
    embedlab("init --empty")
    (workdir / "params.yaml").write_text(GOOD)
    (workdir / "dvc.yaml").unlink()
    assert embedlab("check").status == 1
    (workdir / "shop.tsv.dvc").write_text(f"outs: [{{path: shop.tsv, md5: {'a' * 32}}}]")
    assert embedlab("check").status == 0


def test_a_value_on_the_command_line_is_never_cut_at_a_hash(embedlab):
    assert [parse_value(text) for text in ("C#", "'C #1'", "[a, '#']")] == [
        "C#",
        "C #1",
        ["a", "#"],
    ]
    for text in ("C #1", "#1"):
        outcome = embedlab("kge predict model -S", f"head={text}")
        assert (outcome.status, "from the # on as a comment" in outcome.err) == (2, True)
