"""What is computed from a posterior's draws, whichever sampler made them. Nothing here needs PyMC."""
