"""The exact engine's own steps, redone on fractions and symbols. Only this package imports SymPy."""
