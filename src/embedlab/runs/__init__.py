"""Work with runs: leaderboards, comparisons, lineage, freeing disk, and recording from Python."""
