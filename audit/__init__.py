"""Find the harmless knowledge that a language model lost when it unlearned something else."""
