"""The checked model, its binding to data, and forward draws from it."""
