"""The distance engine's Python side, shared by everything that measures rows: metrics, matrices and searches."""
