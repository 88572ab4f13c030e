"""The outputs: tables, restored pictures and the gallery."""
