"""Read texts with their ids and labels, from lines, delimited text, JSON lines or Parquet."""
