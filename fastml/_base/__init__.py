"""What every estimator shares: parameters, inputs, threads, progress and saved state."""
