"""Open each file of facts with the reader for its format."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from embedlab.errors import EmbedlabError
from embedlab.io.profile import Profile
from embedlab.io.splits import split_named
from embedlab.io.tables import Table
from embedlab.kge.data.readers.column_roles import column_roles, role_list
from embedlab.kge.data.readers.fact_tables import FactTable
from embedlab.kge.data.readers.facts import Details, FactSource
from embedlab.kge.data.readers.formats.node_tables import ApocFile, has_edges
from embedlab.kge.data.readers.formats.obo import OboFile, is_obo
from embedlab.kge.data.readers.formats.rdf import RdfFile, is_rdf
from embedlab.kge.data.readers.header_rows import open_facts
from embedlab.kge.data.readers.id_maps import count_lines
from embedlab.kge.data.readers.settings import ReaderSettings

_OPENKE_FILE = re.compile(r"(train|valid|test)(2id|_neg)\.txt")


class Opener:
    """Opens the sources of one graph, which share its details, its profile and their layout."""

    def __init__(self, settings: ReaderSettings, profile: Profile, *, numbered: bool) -> None:
        """`numbered` says that id maps come with the facts."""
        self.details = Details()
        self._settings, self._profile = settings, profile
        self._usual_roles: list[str] | None = None
        self._numbered = numbered
        self._rdf_files = 0

    def open(self, source: Any) -> FactSource:
        """Return the reader of a file, or of a table in memory."""
        settings, skipped = self._settings, 0
        has_layout = bool(settings.columns or settings.pairs)
        if isinstance(source, Path) and not has_layout:
            if is_rdf(source, settings.encoding):
                self._rdf_files += 1
                position = self._rdf_files - 1
                return RdfFile(source, settings.encoding, self.details, self._profile, position)
            if is_obo(source, settings.encoding):
                return OboFile(source, settings.encoding, self.details, self._profile)
        if isinstance(source, Path) and _OPENKE_FILE.fullmatch(source.name.lower()):
            skipped = count_lines(source, settings.encoding)
            if skipped and not has_layout:
                order = {"columns": ["head", "tail", "relation"], "header": False}
                settings = settings.model_copy(update=order)
        table = open_facts(source, settings, skipped)
        table.warn_of_doubtful_title()
        if has_edges(table) and not has_layout:
            return ApocFile(table, self.details, self._profile)
        return self._fact_table(table, settings)

    def open_false_facts(self, path: Path) -> FactSource:
        """Return the reader of a file of false facts, which need not have the facts' columns."""
        try:
            return self.open(path)
        except EmbedlabError:
            if not (self._settings.columns or self._settings.pairs):
                raise
        plain = ReaderSettings(encoding=self._settings.encoding, trim=self._settings.trim)
        return Opener(plain, self._profile, numbered=self._numbered).open(path)

    def _fact_table(self, table: Table, settings: ReaderSettings) -> FactTable:
        usual = self._usual_roles
        cells = [cell for _, row in table.first_rows for cell in row]
        if self._numbered and not usual and all(cell.strip().isdigit() for cell in cells):
            usual = ["head", "relation", "tail"]  # The ids will be checked against their maps.
        roles = column_roles(table, settings, usual)
        if roles and not table.names:
            self._usual_roles = self._usual_roles or role_list(roles, table.width)
        return FactTable(table, roles, settings, self.details, self._profile)


def name_edge_lists(sources: Sequence[FactSource], *, of_one_split: bool) -> None:
    """Give each of several edge lists a relation of its own, named after its file.

    Beside triples, two columns without a header are more likely names or types than edges, so they
    are refused.
    """
    tables = [source for source in sources if isinstance(source, FactTable) and source.roles]
    edge_lists = [t for t in tables if "relation" not in t.roles and not t.settings.pairs]
    has_triples = len(edge_lists) < len(tables) or any(
        not isinstance(source, FactTable) for source in sources
    )
    for source in edge_lists:
        if has_triples and not source.table.names and not source.settings.columns:
            raise source.table.refuse(
                "this has no relations, unlike the other files.",
                "If it gives names or types, name it in the setting `names` or `types`. If it "
                "holds edges, give it the header `source` and `target`.",
            )
    stems = [re.sub(r"[-_. ]*\d*(\..*)?$", "", source.path.name) for source in edge_lists]
    if of_one_split and (has_triples or len(set(stems)) > 1):
        for source, stem in zip(edge_lists, stems, strict=True):
            if stem and not split_named(source.path):
                source.relation = stem
