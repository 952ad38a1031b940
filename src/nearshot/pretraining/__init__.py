"""Training a learner on episodes cut from the user's own related tasks."""
