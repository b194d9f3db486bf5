"""From a recipe to a network, from a folder to a model, and the model that users call."""
