"""The rules of a graph: mining both kinds, saving them and loading them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from embedlab.errors import EmbedlabError
from embedlab.io.npy_files import read_array
from embedlab.jit.compiler import Ids
from embedlab.kge.data.labels import Labels, read_ids
from embedlab.kge.rules.adjacency import Adjacency
from embedlab.kge.rules.constant_rules import ConstantRules, mine_constants
from embedlab.kge.rules.path_rules import PathRules, mine_paths
from embedlab.reporter import SILENT, Reporter

_PATHS, _CONSTANTS = "path_rules.npy", "constant_rules.npy"


@dataclass(frozen=True)
class RuleSet:
    """Path rules and rules with constants."""

    paths: PathRules
    constants: ConstantRules
    budget: int
    """The work that one walk may do, in steps. It is the same in mining and in answering."""

    @classmethod
    def mine(
        cls,
        graph: Adjacency,
        budget: int,
        relations: Ids | None = None,
        reporter: Reporter = SILENT,
    ) -> Self:
        """Mine the rules that derive facts of the ids `relations`, or of all relations."""
        is_wanted = np.ones(graph.directed_relations, bool)
        if relations is not None:
            is_wanted = np.isin(np.arange(graph.directed_relations) // 2, relations)
        groups = graph.real_groups[is_wanted[graph.relations[graph.real_groups]]]
        paths = mine_paths(graph, groups, budget, reporter)
        return cls(paths, mine_constants(graph, is_wanted, budget, reporter), budget)

    def for_more_entities(self, before: int, after: int) -> Self:
        """Return the same rules for a graph whose entities have grown from `before` to `after`."""
        rows = self.constants.rows.copy()
        rows[rows[:, 0] == before, 0] = after  # "Anything" has the id after the last entity's.
        return replace(self, constants=replace(self.constants, rows=rows))

    def save(self, folder: Path) -> None:
        """Write the rules into an existing model folder."""
        paths = self.paths
        np.save(
            folder / _PATHS,
            np.stack([paths.codes, paths.hits, paths.pairs, paths.guesses, paths.arrivals]),
        )
        np.save(folder / _CONSTANTS, self.constants.rows)

    @classmethod
    def load(cls, folder: Path, labels: Labels, budget: int) -> Self:
        """Read the rules that `save` wrote, and check the ids that the kernels will index with."""
        entities, count = len(labels.entities), 2 * len(labels.relations)
        paths = np.array(read_array(folder / _PATHS))
        has_shape = paths.dtype == np.int64 and paths.ndim == 2 and len(paths) == 5
        if not has_shape or not np.array_equal(paths[0, :count], np.arange(count) + 1):
            raise EmbedlabError("these are not the rules of this model.", folder / _PATHS)
        rows = read_ids(folder / _CONSTANTS, [entities + 1, count, entities, count, 2**31, 2**31])
        return cls(PathRules(count, *paths), ConstantRules(count, np.array(rows)), budget)


class RuleMiner:
    """Mines the rules of some relations when they are asked for, and remembers recent ones."""

    _REMEMBERED = 16

    def __init__(self, graph: Adjacency, budget: int) -> None:
        self._graph, self._budget = graph, budget
        # A model holds its miner, and could not be sent to another process with an `lru_cache`.
        self._mined: dict[bytes, RuleSet] = {}

    def rules_for(self, relations: Ids) -> RuleSet:
        """Return the rules that conclude any of the sorted ids `relations`."""
        key = relations.tobytes()
        if (rules := self._mined.get(key)) is None:
            if len(self._mined) >= self._REMEMBERED:
                self._mined.clear()
            rules = self._mined[key] = RuleSet.mine(self._graph, self._budget, relations)
        return rules
