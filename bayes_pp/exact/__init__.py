"""Exact posteriors: what has a closed form is integrated out, and what is left is summed or integrated numerically."""
