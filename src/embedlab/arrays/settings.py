"""The settings of `embedlab arrays` and `embedlab seedot`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from embedlab.settings import COMMA_LIST, Encoding, Separator, Settings, SplitSeed, setting


def _as_list(value: Any) -> Any:
    """Accept `2` and `2,3` as well as a list of numbers."""
    return str(value).split(",") if isinstance(value, int | str) else value


Column = Annotated[str, Field(coerce_numbers_to_str=True)]
Columns = Annotated[list[Column] | None, COMMA_LIST]
ColumnNumbers = Annotated[list[Annotated[int, Field(ge=1)]] | None, BeforeValidator(_as_list)]

NO_GROUP = "none"
"""This value of `group` says that the rows are independent."""


class BuildSettings(Settings):
    """The settings of `arrays build`, which turns a table or labelled vectors into arrays."""

    labels: Path | None = setting(
        None, "The labels of a vector file, as two columns: each vector's name and its label."
    )
    table: str | None = setting(
        None, "The table to use, if the source is a folder of exported vectors."
    )
    outputs: int | None = setting(
        None, "The number of label columns at the start of a table. The default is 1.", ge=1
    )
    label_columns: Columns = setting(
        None, "The label columns, if they do not come first. Give names, or numbers from 1."
    )
    skip_columns: Columns = setting(
        None, "The columns to leave out. Give names, or numbers from 1."
    )
    keep_columns: Columns = setting(
        None,
        "Use these columns as features, though they look like ids. Give names, or numbers from 1.",
    )
    group: Column | None = setting(
        None,
        "Keep rows that share a value of this column, such as a patient's id, in the same split. "
        "The default is an id column whose values repeat, and `none` turns grouping off.",
    )
    keep_copies: bool = setting(
        False, "Keep test rows that have the same features as a training row."
    )
    learnt_labels: bool = setting(
        True,
        "Whether the tagger whose word vectors are used was trained on these `labels`, or on "
        "related ones. If so, the test set has only words that it never saw.",
    )
    classes: bool | None = setting(
        None,
        "Whether labels are classes, to be numbered from 0. By default they are, if most are text.",
    )
    header: bool | None = setting(
        None,
        "Whether the first row is a header. By default it is, if its features are not numbers.",
    )
    separator: Separator = None
    encoding: Encoding = "utf-8"
    labels_encoding: Encoding | None = setting(
        None, "The encoding of the `labels` file, if it is not that of the vector file."
    )
    dtype: Literal["float32", "float64"] | None = setting(
        None,
        "The arrays' type: float32 or float64. It is float32 unless a column needs more digits.",
    )
    test_share: float = setting(
        0.2,
        "The fraction held out for testing, if the data does not come already split.",
        gt=0,
        lt=1,
    )
    split_seed: SplitSeed = 0

    def names_columns(self) -> bool:
        """Return whether any setting selects a column by name, which requires a header."""
        chosen = []
        for columns in (self.label_columns, self.skip_columns, self.keep_columns):
            chosen += columns or []
        if self.group and self.group != NO_GROUP:
            chosen.append(self.group)
        return not all(column.isdecimal() for column in chosen)

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if self.label_columns and self.outputs not in (None, len(self.label_columns)):
            raise ValueError("`outputs` is not the number of `label_columns`. Leave it out.")
        if self.header is False and self.names_columns():
            raise ValueError("columns are chosen by name, so `header` cannot be false.")
        return self


class DatasetSettings(Settings):
    """The settings of every job that reads `train.npy` and `test.npy`."""

    outputs: int | None = setting(
        None,
        "The number of label columns. The default is what `arrays build` recorded, or else 1.",
        ge=0,
    )


class NormaliseSettings(DatasetSettings):
    """The settings of `arrays normalise`."""

    statistics: Path | None = setting(
        None, "Normalise new data with the mean.npy and std.npy in this folder."
    )


class ProbeSettings(DatasetSettings):
    """The settings of `arrays probe`."""

    label_column: int | None = setting(
        None, "The label column to learn, counted from 1, if there are several.", ge=1
    )
    skip_columns: ColumnNumbers = setting(
        None, "The columns for the probe to ignore, such as ids, counted from 1."
    )
    keep_columns: ColumnNumbers = setting(
        None, "Use these columns, counted from 1, though they look like row numbers."
    )
    keep_copies: bool = setting(
        False, "Also score test rows that have the same features as a training row."
    )
    regularisation: float | None = setting(
        None,
        "The weight of the L2 penalty: scikit-learn's 1/C. By default, it is chosen by "
        "cross-validation on the training set.",
        gt=0,
    )
    iterations: int = setting(10_000, "The maximum number of L-BFGS iterations.", ge=1)


GATES = ("zeta", "nu", "alpha", "beta")
"""EdgeML's FastRNN and FastGRNN save these scalars before the sigmoid is applied."""


class SeedotSettings(DatasetSettings):
    """The settings of `seedot fix`."""

    normalise_data: bool = setting(
        False, "Normalise the data, and declare X with the normalised range."
    )
    sigmoid: Annotated[list[str], COMMA_LIST] = setting(
        list(GATES),
        "Apply a sigmoid to these scalars' saved values. `zeta` also covers zeta1, zeta2, ….",
    )
    constants: Annotated[list[str] | None, COMMA_LIST] = setting(
        None, "The scalars that are not trained, and keep the value that the program gives them."
    )
    encoding: Encoding = "utf-8"
