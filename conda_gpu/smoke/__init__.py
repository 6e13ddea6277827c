"""Real work on the GPU, run inside the environment under test."""
