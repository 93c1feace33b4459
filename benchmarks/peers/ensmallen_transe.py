"""Train GRAPE's TransE with its default settings. `kge_peers.py` starts this."""

import time

import numpy as np
from embiggen.embedders import TransEEnsmallen
from ensmallen import Graph
from handover import hand_over

graph = Graph.from_csv(
    edge_path="train.tsv",
    directed=True,
    edge_list_separator="\t",
    edge_list_header=False,
    sources_column_number=0,
    edge_list_edge_types_column_number=1,
    destinations_column_number=2,
)
# There is no hook after an epoch, so each length is a training of its own. The default is 100.
for epochs in (3, 6, 12, 25, 50, 100):
    start = time.perf_counter()
    result = TransEEnsmallen(epochs=epochs).fit_transform(graph)
    seconds = time.perf_counter() - start
    (entities,), (relations,) = (
        result.get_all_node_embedding(),
        result.get_all_edge_type_embeddings(),
    )
    entity_ids, relation_ids = (np.array(table.index, int) for table in (entities, relations))
    # Training scales an entity to unit length before it scores it, but not after its update.
    entities = entities.to_numpy() / np.linalg.norm(entities, axis=1, keepdims=True)
    if not hand_over(seconds, entity_ids, entities, relation_ids, [relations.to_numpy()]):
        break
