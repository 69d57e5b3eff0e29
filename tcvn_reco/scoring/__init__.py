"""From a model's declaration and some slices to their scores."""
