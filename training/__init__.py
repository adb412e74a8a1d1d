"""Internal: envs, learners, the statistics of a run, and reports."""
