"""Limits on input, set well above real use. Input past one is refused before any work is done."""

MODEL_CHARACTERS = 200_000
MODEL_LINES = 1_000
"""Statements, not counting comments and blank lines."""
NESTING = 100
"""Levels of an expression, counted through the derived values it uses."""
SIZE = 10_000_000
"""Elements in one unknown."""
CELLS = 500_000_000
"""Elements in one intermediate value, such as rows times categories."""
MATRIX_SIDE = 5_000
"""Points of a kernel, fitted and new together; rows of a diagonal matrix; basis functions of a spline."""
DISCRETE_STATES = 1_000_000
"""Joint states of the discrete unknowns that are summed out together."""
FORECAST_STEPS = 100_000
"""Steps of a series that a forecast may skip."""
DRAWS = 10_000_000
"""Draws, or tuning steps, in one chain."""
CHAINS = 256
FILE_BYTES = 2**30
RESULT_BYTES = 8 * 2**30
"""One array of draws."""
