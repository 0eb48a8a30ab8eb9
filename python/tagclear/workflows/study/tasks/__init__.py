"""The per-file tasks of a study, their scheduling, and the reuse of their results between runs."""
