"""The settings that say how a file of texts is read. `--help` loads this module."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from embedlab.settings import COMMA_LIST, Encoding, Separator, Settings, setting

NO_COLUMN = "none"
_Column = Annotated[str, Field(coerce_numbers_to_str=True, min_length=1)]
TABLE_SETTINGS = ("text_columns", "id_column", "label_column", "header", "separator")
"""Any of these settings says that a file is a table."""


class DocumentSettings(Settings):
    """Where a file has its texts, and their ids and labels."""

    text_columns: Annotated[list[_Column] | None, COMMA_LIST] = setting(
        None,
        "The column of texts, or several to join, as names or as numbers from 1. The default is "
        "the one with a name such as text or sentence.",
        min_length=1,
    )
    id_column: _Column | None = setting(
        None,
        "The column of ids. The default is one with a name such as id. With `none`, or without "
        "such a column, the texts are numbered from 1.",
    )
    label_column: _Column | None = setting(
        None,
        "The column of class labels, or `none`. The default is one with a name such as label or "
        "category.",
    )
    lines: bool | None = setting(
        None,
        "Whether each line is one whole text. By default it is, unless the file's name, its tabs "
        "or its header show that it is a table.",
    )
    header: bool | None = setting(
        None,
        "Whether the first row is a header. By default, it is one if its names are recognised.",
    )
    separator: Separator = None
    encoding: Encoding = "utf-8"

    @property
    def describes_table(self) -> bool:
        """Return whether some setting applies only to a table."""
        return any(getattr(self, key) not in (None, NO_COLUMN) for key in TABLE_SETTINGS)

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        if self.lines and self.describes_table:
            raise ValueError("with `lines`, a file has no columns, header or separator.")
        return self
