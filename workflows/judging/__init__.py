"""One judge for bundles and for hand-written strategies, on tapes and on bars."""
