"""Decide which columns of a table hold the texts, the ids and the labels."""

from dataclasses import dataclass
from statistics import median

from embedlab.errors import EmbedlabError, suggest
from embedlab.io.documents.settings import NO_COLUMN, DocumentSettings
from embedlab.io.tables import Table, column_key

_NAMES = {
    "text": (
        *("text", "texts", "sentence", "content", "body", "document", "passage", "description"),
        *("definition", "abstract", "title", "headline", "review", "message", "comment", "tweet"),
        *("question", "query", "utterance", "sms"),
    ),
    "id": ("id", "text_id", "doc_id", "document_id", "uid", "uuid", "guid", "pmid"),
    "label": ("label", "labels", "class", "category", "target", "sentiment", "intent", "topic"),
}
"""The names that a header may give to each role. The first of each wins over the others."""
_SETTINGS = {"text": "text_columns", "id": "id_column", "label": "label_column"}
_MAX_HEADER_WORDS = 4


@dataclass(frozen=True)
class Columns:
    """The indices of a table's columns, by role."""

    texts: list[int]
    id: int | None = None
    label: int | None = None

    def roles(self, width: int) -> list[str]:
        """Return the role of each column, with `_` for one that is not read."""
        by_index = {self.id: "id", self.label: "label"} | dict.fromkeys(self.texts, "text")
        return [by_index.get(index, "_") for index in range(width)]


def is_header(keys: list[str], settings: DocumentSettings) -> bool:
    """Return whether a row, as `column_key`s, is the header of a table of texts."""
    chosen = [*(settings.text_columns or ()), settings.id_column, settings.label_column]
    named = {column_key(name) for name in chosen if name and name != NO_COLUMN}
    if named := {name for name in named if not name.isdecimal()}:
        return not named.isdisjoint(keys)
    # A class may be called `question`, but its row then also has a text, which is longer.
    are_short = all(key.count("_") < _MAX_HEADER_WORDS for key in keys)
    return are_short and any(key in (*_NAMES["text"], "id", "label") for key in keys)


def find_columns(table: Table, settings: DocumentSettings) -> Columns:
    """Return the columns that `settings` choose, or else those that the table shows."""
    texts = [_chosen(table, name, "text") for name in settings.text_columns or ()]
    texts = texts or [_text_column(table)]
    is_recognised = bool(
        table.keys and (settings.text_columns or table.keys[texts[0]] in _NAMES["text"])
    )
    may_hide_header = table.names is None and settings.header is None
    if may_hide_header and may_have_header(table, texts[0]):
        raise _header_error(table)
    found: dict[str, int | None] = {}
    for role in ("id", "label"):
        if name := getattr(settings, _SETTINGS[role]):
            found[role] = None if name == NO_COLUMN else _chosen(table, name, role)
    for role in {"id", "label"} - set(found):
        found[role] = _named(table, role, [*texts, *found.values()])
    if {found["id"], found["label"]} & set(texts):
        raise table.refuse("a column of texts is also the id or the label.", "Choose another.")
    is_open = not (settings.id_column or settings.label_column) and set(found.values()) == {None}
    if is_open and not is_recognised and table.width == 2 and len(texts) == 1:
        other = 1 - texts[0]
        found[_role_of(table, other)] = other
    if may_hide_header and found["label"] is not None and _has_lone_label(table, found["label"]):
        raise _header_error(table)
    return Columns(texts, **found)


def _chosen(table: Table, name: str, role: str) -> int:
    """Return the index of the column that a setting gives by name or by number."""
    keys = table.keys or []
    if keys.count(column_key(name)) == 1:
        return keys.index(column_key(name))
    if name.isdecimal() and 1 <= int(name) <= table.width:
        return int(name) - 1
    problem = f"there is not exactly one column {name!r}.{suggest(name, table.names or ())}"
    raise table.refuse(problem, f"Set `{_SETTINGS[role]}` to a name, or to a number from 1.")


def _named(table: Table, role: str, taken: list[int | None]) -> int | None:
    """Return the only column, other than those `taken`, whose name says that it has `role`."""
    free = {index: key for index, key in enumerate(table.keys or ()) if index not in taken}
    for names in (_NAMES[role][:1], _NAMES[role]):
        found = [index for index, key in free.items() if key in names]
        if len(found) > 1:
            listed = " and ".join(repr(free[index]) for index in found)
            raise table.refuse(f"{listed} could each be the {role}.", f"Set `{_SETTINGS[role]}`.")
        if found:
            return found[0]
    return None


def _text_column(table: Table) -> int:
    """Return the column that is named for texts, or else the longer of at most two."""
    lengths = [median(map(len, _cells(table, index))) for index in range(table.width)]
    longest, named = lengths.index(max(lengths)), _named(table, "text", [])
    keys = table.keys or [""] * table.width
    if named is not None:
        # A `title` is not the text beside an `article`, and a class may be called `question`.
        if keys[named] == "text" or lengths[longest] < 2 * lengths[named] + 2:
            return named
    elif keys[longest] not in (*_NAMES["id"], *_NAMES["label"]):
        is_much_longer = lengths[longest] >= 2 * min(lengths) + 2
        if table.width == 1 or (table.width == 2 and is_much_longer):
            return longest
    remedy = (
        "Set `text_columns`, and `header` if the first row was misjudged. If each line is one "
        "text, set `lines` to true."
    )
    raise table.refuse("it is not clear which column holds the texts.", remedy)


def _role_of(table: Table, index: int) -> str:
    """Return whether the column beside the texts holds their ids or their labels."""
    cells = list(filter(None, _cells(table, index)))
    if len(set(cells)) == len(cells) > 0:
        return "id"
    if 2 * len(set(cells)) <= len(cells):
        return "label"
    problem = f"column {index + 1} could hold ids or labels."
    raise table.refuse(problem, f"Set `id_column` or `label_column` to {index + 1}.")


def may_have_header(table: Table, text_column: int) -> bool:
    """Return whether the first row has a mere name where the others have sentences."""
    first, *others = _cells(table, text_column)
    if not others or len(first.split()) > 2:
        return False
    return median(map(len, others)) > 2 * len(first)


def _has_lone_label(table: Table, index: int) -> bool:
    """Return whether the labels repeat, except for that of the first row."""
    labels = _cells(table, index)
    return len(labels) > 2 * len(set(labels)) and labels.count(labels[0]) == 1


def _header_error(table: Table) -> EmbedlabError:
    return table.refuse("the first row may be a header.", "Set `header` to true or false.")


def _cells(table: Table, index: int) -> list[str]:
    return [cells[index].strip() for _, cells in table.first_rows]
