"""The settings of the array and SeeDot jobs."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from embedlab.core.settings import COMMA_LIST, Encoding, Separator, Settings, SplitSeed, setting

Columns = Annotated[list[Annotated[str, Field(coerce_numbers_to_str=True)]] | None, COMMA_LIST]


class BuildSettings(Settings):
    """How a table, or vectors and their labels, become arrays."""

    labels: Path | None = setting(
        None, "For a vector file: a two-column file of row names and their labels."
    )
    table: str | None = setting(None, "For a folder of vector files: which of its tables to take.")
    outputs: int | None = setting(
        None, "How many of a table's first columns are labels. By default, 1.", ge=1
    )
    label_columns: Columns = setting(
        None, "A table's label columns, if not the first: by name, or by number from 1."
    )
    skip_columns: Columns = setting(
        None, "Columns to leave out, such as ids: by name, or by number from 1."
    )
    classes: bool | None = setting(
        None,
        "Whether labels are classes, to be numbered from 0. By default, if most are text.",
    )
    header: bool | None = setting(
        None, "Whether the first row is a header. By default, if it has no number for a feature."
    )
    separator: Separator = None
    encoding: Encoding = "utf-8"
    labels_encoding: Encoding | None = setting(
        None, "The encoding of the `labels` file, if it is not that of the vector file."
    )
    dtype: Literal["float32", "float64"] = setting("float32", "float32 or float64.")
    test_share: float = setting(0.2, "The share of unsplit data that is for testing.", gt=0, lt=1)
    split_seed: SplitSeed = 0

    def names_columns(self) -> bool:
        return not all(
            map(str.isdecimal, [*(self.label_columns or ()), *(self.skip_columns or ())])
        )

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if self.label_columns and self.outputs not in (None, len(self.label_columns)):
            raise ValueError("`outputs` is not the number of `label_columns`. Leave it out.")
        if self.header is False and self.names_columns():
            raise ValueError("columns are chosen by name, so `header` cannot be false.")
        return self


class DatasetSettings(Settings):
    """How `train.npy` and `test.npy` are read."""

    outputs: int | None = setting(
        None, "How many of the first columns are labels. By default, as built, or else 1.", ge=0
    )


class NormaliseSettings(DatasetSettings):
    statistics: Path | None = setting(
        None, "For new data: a folder with the mean.npy and std.npy to use."
    )


class ProbeSettings(DatasetSettings):
    label_column: int | None = setting(
        None, "Which of several label columns to learn, counted from 1.", ge=1
    )
    regularisation: float = setting(1.0, "The weight of the L2 penalty: scikit-learn's 1/C.", gt=0)
    iterations: int = setting(500, "The most steps of L-BFGS.", ge=1)


GATES = ("zeta", "nu", "alpha", "beta")


class SeedotSettings(DatasetSettings):
    normalise_data: bool = setting(False, "Normalise the data, and give X its range after that.")
    sigmoid: Annotated[list[str], COMMA_LIST] = setting(
        list(GATES),
        "The scalars that are saved raw and take a sigmoid. `zeta` also covers zeta1, zeta2, ….",
    )
    encoding: Encoding = "utf-8"
