"""Text to a checked program. Text is parsed, never executed."""

from bayes_pp.notation.checker import read_program, read_question

__all__ = ["read_program", "read_question"]
