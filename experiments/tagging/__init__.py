"""What the experiments on tag sequences share."""
