"""From scored seams to assemblies. Start reading at `assembler.py`, then `best_first.py`."""
