"""Finding checkpoints and loading them. No code from a checkpoint ever runs."""
