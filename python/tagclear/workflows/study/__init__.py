"""The `run` workflow: sample sheets, task scheduling, the joint analysis and its output files."""
