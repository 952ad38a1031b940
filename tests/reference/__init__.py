"""The independent oracle: slow, literal versions of the equations that import nothing of ours."""
