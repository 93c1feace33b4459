"""How a peer, in an environment of its own, gives its embeddings to `kge_peers.py`."""

import numpy as np


def hand_over(seconds, entity_ids, entities, relation_ids, relations):
    """Save the embeddings, wait while they are ranked, and return whether to train on.

    `relations` is a list of one table, or of two if head queries have their own.
    """
    tables = {"entities": entities, "relations": np.stack(relations)}
    np.savez("embeddings.npz", entity_ids=entity_ids, relation_ids=relation_ids, **tables)
    print("seconds", seconds, flush=True)
    return input() == "more"
