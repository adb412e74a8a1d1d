"""Features and rewards as formulas: parsed into a graph, and laid out as steps for one compiled kernel."""
