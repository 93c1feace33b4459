"""Train PyTorch-BigGraph with its example's settings for FB15k. `kge_peers.py` starts this."""

import time
from pathlib import Path

import numpy as np
import torch
from handover import hand_over
from torchbiggraph.config import parse_config
from torchbiggraph.converters.import_from_tsv import convert_input_data
from torchbiggraph.examples.configs.fb15k_config import get_torchbiggraph_config
from torchbiggraph.graph_storages import ENTITY_STORAGES, RELATION_TYPE_STORAGES
from torchbiggraph.model import make_model
from torchbiggraph.train import train_and_report_stats
from torchbiggraph.types import Side


def main():
    paths = {"entity_path": "data", "edge_paths": ["data/train"], "checkpoint_path": "model"}
    config = parse_config(get_torchbiggraph_config() | paths)
    layout = config.entities, config.relations, config.entity_path, config.edge_paths
    convert_input_data(*layout, [Path("train.tsv")], 0, 2, 1, dynamic_relations=True)
    entity_ids = np.array(ENTITY_STORAGES.make_instance("data").load_names("all", 0), int)
    relation_ids = np.array(RELATION_TYPE_STORAGES.make_instance("data").load_names(), int)

    model, seconds, start = make_model(config), 0.0, time.perf_counter()
    for _ in train_and_report_stats(config, model):
        seconds += time.perf_counter() - start
        # Tail queries apply the left operator to the head, and head queries the right one.
        operators = model.lhs_operators[0], model.rhs_operators[0]
        relations = [torch.cat([each.real, each.imag], 1).detach().numpy() for each in operators]
        entities = model.get_embeddings("all", Side.LHS).detach().numpy()
        if not hand_over(seconds, entity_ids, entities, relation_ids, relations):
            return
        start = time.perf_counter()


if __name__ == "__main__":
    main()
