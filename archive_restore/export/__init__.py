"""The outputs: tables, pictures, the gallery and masters. `outputs.py` writes them all, through `OutputFolder`."""
