"""Training, judging and the gate as functions. The command line calls the same ones."""
