"""A knowledge graph as arrays of ids, and its saved form, the prepared graph folder."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from embedlab.artifacts import kinds
from embedlab.artifacts.atomic import atomic_folder
from embedlab.artifacts.manifest import read_manifest, write_manifest
from embedlab.errors import EmbedlabError
from embedlab.io.npy_files import read_array, write_array
from embedlab.io.profile import Profile
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.triples import Mask, Triples, distinct, is_among
from embedlab.numeric.memmap import streamed

log = logging.getLogger(__name__)

SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Graph:
    """A knowledge graph, with its triples in a train, a validation and a test split.

    The splits never overlap: a triple that is also in an earlier split is removed from `valid` and
    `test`. In a graph that was loaded from a prepared folder, the arrays are read-only memory maps.
    """

    labels: Labels
    """The labels, in `labels.entities` and `labels.relations`. An id is an index into these."""
    train: Triples
    """The training triples, as int32 [n, 3]. Each row holds head, relation and tail ids."""
    valid: Triples
    """The validation triples, in the same form as `train`. Early stopping uses them."""
    test: Triples
    """The test triples, in the same form as `train`."""
    triple_weights: NDArray[np.float32] | None = None
    """The weight of each training triple in the loss, [len(train)], or None if all are equal."""
    numbered: bool = False
    """Whether the ids were taken from id map files that came with the source."""
    drawn: bool = False
    """Whether the source had no splits, so `read_graph` made them. False for a prepared graph."""
    symmetric: Sequence[str] = ()
    """The relations that were declared symmetric. Their facts are stored in both directions."""
    false_facts: Mapping[str, Triples] = field(default_factory=dict)
    """The triples that are known to be false, as int32 [n, 3], for each split that has some."""
    profile: Profile = field(default_factory=Profile, compare=False, repr=False)
    """How the source's files were understood. It is empty for a prepared graph."""
    repeated: dict[str, int] = field(init=False, default_factory=dict)
    """How many triples were removed from `valid` and `test` because an earlier split has them."""

    def __post_init__(self) -> None:
        # Look up both splits together, so that the large training split is scanned only once.
        in_train = is_among(np.concatenate([self.valid, self.test]), self.train)
        valid_in_train, test_in_train = np.split(in_train, [len(self.valid)])
        test_in_valid = is_among(self.test, self.valid)
        self._remove_repeats("valid", valid_in_train, "train")
        self._remove_repeats("test", test_in_train | test_in_valid, "train or valid")

    def _remove_repeats(self, name: str, repeats: Mask, sources: str) -> None:
        """Remove the triples marked in `repeats` from a split, and record their number."""
        count = int(repeats.sum())
        self.repeated[name] = count
        if count:
            log.warning(f"{count:,} {name} triples are also in {sources}, and are left out.")
            object.__setattr__(self, name, self.split(name)[~repeats])  # The dataclass is frozen.

    def split(self, name: str) -> Triples:
        """Return the triples of the split `train`, `valid` or `test`."""
        return {"train": self.train, "valid": self.valid, "test": self.test}[name]

    def facts(self) -> Triples:
        """Return the distinct triples of all splits as a new, sorted array."""
        return distinct(np.concatenate([self.train, self.valid, self.test]))

    def held_out(self) -> Triples:
        """Return the distinct triples of the validation and test splits."""
        return distinct(np.concatenate([self.valid, self.test]))

    def without_test(self) -> Self:
        """Return the graph with no test split, so that not even a ranking's filter can use it."""
        false_facts = {name: facts for name, facts in self.false_facts.items() if name != "test"}
        return replace(self, test=self.test[:0], false_facts=false_facts)

    def save(
        self, folder: str | os.PathLike[str], *, settings: Mapping[str, Any] | None = None
    ) -> None:
        """Write the graph as a prepared folder, which `read_graph` opens.

        `settings` are recorded in the manifest, and have no other effect.
        """
        with atomic_folder(Path(folder), kinds.GRAPH) as new:
            self.labels.save(new)
            save_false_facts(new, self.false_facts)
            for name in SPLITS:
                write_array(new / f"{name}.npy", self.split(name))
            if self.triple_weights is not None:
                write_array(new / "triple_weights.npy", self.triple_weights)
            write_manifest(
                new,
                kinds.GRAPH,
                weighted=self.triple_weights is not None,
                numbered=self.numbered,
                symmetric=list(self.symmetric),
                repeated=self.repeated,
                settings=settings,
            )

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Open a prepared graph folder, and memory-map its triples."""
        optional = {"symmetric": list[str] | None, "repeated": dict[str, int] | None}
        manifest = read_manifest(folder, kinds.GRAPH, weighted=bool, numbered=bool, **optional)
        labels = Labels.load(folder)
        train, valid, test = (labels.read_triples(folder / f"{name}.npy") for name in SPLITS)
        path = folder / "triple_weights.npy"
        weights = streamed(read_array(path, mode="r")) if manifest["weighted"] else None
        if weights is not None and weights.shape != (len(train),):
            raise EmbedlabError("this file must hold one weight for each training triple.", path)
        symmetric = manifest.get("symmetric") or ()
        graph = cls(
            labels,
            train,
            valid,
            test,
            weights,
            manifest["numbered"],
            symmetric=symmetric,
            false_facts=load_false_facts(folder, labels),
        )
        removed_when_prepared = manifest.get("repeated") or {}
        for name in graph.repeated:
            graph.repeated[name] += removed_when_prepared.get(name, 0)
        return graph


def still_false(false_facts: Mapping[str, Triples], *facts: Triples) -> dict[str, Triples]:
    """Return each split's false facts, without those that the newer `facts` state as true."""
    return {name: triples[~is_among(triples, *facts)] for name, triples in false_facts.items()}


def save_false_facts(folder: Path, false_facts: Mapping[str, Triples]) -> None:
    """Write the false facts of each split into an existing graph or model folder."""
    for name, triples in false_facts.items():
        write_array(folder / f"false_{name}.npy", triples)


def load_false_facts(folder: Path, labels: Labels) -> dict[str, Triples]:
    """Memory-map the false facts that `save_false_facts` wrote to `folder`."""
    paths = {name: folder / f"false_{name}.npy" for name in SPLITS}
    return {name: labels.read_triples(path) for name, path in paths.items() if path.exists()}
