"""A folder to start from: the data in two parts, and commented files for a task."""
