"""An informative feature must survive building and probing, whatever its unit and offset."""

import numpy as np
import pandas as pd
import pytest

from embedlab.arrays import Dataset, Statistics, normalise
from embedlab.arrays.data.build import from_tables
from embedlab.arrays.probing import fitting
from embedlab.arrays.settings import BuildSettings, ProbeSettings
from tests.arrays.folders import save


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("unit", "offset", "dtype"),
    [
        (1, 0.5, "f4"),
        (1e-9, 0, "f4"),
        (1e20, 0, "f4"),
        (5, 1_700_000_000, "f8"),
        (1000, 1_700_000_000_000, "f8"),
        (1e-7, 48.85, "f8"),
        (1e-9, 1, "f8"),
    ],
)
def test_the_one_informative_feature_survives(unit, offset, dtype, ending, tmp_path):
    rng = np.random.default_rng(0)
    steps = rng.permutation(300)
    table = pd.DataFrame({"label": steps // 150, "informative": offset + unit * steps})
    table[["a", "b", "c"]] = rng.normal(size=(300, 3))
    getattr(table, f"to_{ending}")(tmp_path / f"t.{ending}", index=False)
    built = from_tables(tmp_path / f"t.{ending}", BuildSettings())
    rows = np.concatenate(list(built.arrays.values()))
    assert (rows.dtype, len(np.unique(rows[:, 1]))) == (dtype, 300)

    (tmp_path / "raw").mkdir()
    built.save(tmp_path / "raw", BuildSettings())
    normalise(Dataset.open(tmp_path / "raw"), tmp_path / "normalised")
    assert np.load(tmp_path / "normalised/train.npy")[:, 1].std() == pytest.approx(1, 1e-5)
    for name in ("raw", "normalised"):
        fitting.fit(Dataset.open(tmp_path / name), ProbeSettings()).save(tmp_path)
        test = np.load(tmp_path / name / "test.npy")
        scores = test[:, 1:] @ np.load(tmp_path / "W.npy") + np.load(tmp_path / "B.npy")
        assert np.mean(scores.argmax(axis=1) == test[:, 0]) > 0.95


def test_rounding_error_is_not_scaled_up(tmp_path):
    train = np.array([[0.3, 0.3], [0.1 + 0.2, 0.3 + 1e-12]])
    found = Statistics.of(Dataset.open(save(tmp_path, train=train, test=train), outputs=0))
    np.testing.assert_allclose(found.std, [1, 5e-13], rtol=1e-3)
