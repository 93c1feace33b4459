"""Test that the project's store holds each content once, and that `runs clean` frees waste."""

import os
import shutil
from pathlib import Path

from tests.jobs.watching import contents
from tests.kge.graphs import write_shop

TRAIN = "kge train shop.tsv --dim 16 --epochs 1 --out m --json"


def stored(name):
    return sorted(Path("mlartifacts").rglob(name))


def distinct(files):
    return len({file.stat().st_ino for file in files})


def test_only_what_nothing_needs_is_freed(embedlab, client, workdir):
    write_shop(workdir / "shop.tsv")
    first, rerun = (embedlab(TRAIN).json["run_id"] for _ in range(2))
    assert (len(stored("entities.npy")), distinct(stored("entities.npy"))) == (2, 1)
    assert distinct([*stored("entities.npy"), Path("m/entities.npy")]) == 2  # Users may edit `m`.
    model = contents(workdir / "m")

    # A store of an earlier release holds a copy for each run.
    copy = stored("entities.npy")[0]
    copy.unlink()
    shutil.copy("m/entities.npy", copy)
    shutil.copy("m/entities.npy", "mine.npy")
    client.log_artifact(rerun, "mine.npy")  # The user may write into this, so it is not linked.
    assert embedlab("runs clean --yes --json").json["metrics"]["bytes"] == copy.stat().st_size
    assert distinct(stored("entities.npy")) == 1

    registered = embedlab(f"{TRAIN} --seed 2 -S register_as=shop").json["run_id"]
    for run_id in (first, registered):
        client.delete_run(run_id)
    for name, age in (("old", 8), ("recent", 6)):
        (checkpoint := workdir / f".embedlab/checkpoints/{name}/state").parent.mkdir(parents=True)
        checkpoint.write_text("weights")
        os.utime(checkpoint, (then := checkpoint.stat().st_mtime - age * 24 * 3600, then))
    before = contents(workdir / "mlartifacts")
    shown = embedlab("runs clean")
    assert first[:8] in shown.out and "Nothing was deleted" in shown.out
    assert contents(workdir / "mlartifacts") == before

    freed = embedlab("runs clean --yes --json").json["waste"]
    assert [row["kind"] for row in freed] == ["deleted run", "checkpoint"]
    assert [path.name for path in workdir.glob(".embedlab/checkpoints/*")] == ["recent"]
    assert model[Path("entities.npy")] in [file.read_bytes() for file in stored("entities.npy")]
    assert len(stored("entities.npy")) == 2
    for uri in (f"runs:/{rerun}/model", "models:/shop/1"):
        assert embedlab(f"kge predict {uri} --head Person::1 --relation buys").status == 0
    assert embedlab("runs clean").out == "There is nothing to free.\n"
