"""Generated nodes and pods, on which Davit and the real scheduler must agree."""
