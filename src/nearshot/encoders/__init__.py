"""From text, images and columns to the vectors that a learner attends over."""
