"""Use the descriptions and names of entities as evidence, through a pretrained encoder."""
