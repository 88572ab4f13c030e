"""From judged seams to assemblies."""
