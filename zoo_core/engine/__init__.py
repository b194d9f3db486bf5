"""One loop each for training, scoring, predicting, exporting and timing. None knows a task or a model."""
