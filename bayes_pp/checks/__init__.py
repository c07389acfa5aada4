"""Diagnostics, draws against exact answers, model comparison and calibration: numerics on plain arrays."""
