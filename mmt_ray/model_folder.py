"""The names in a model folder, for the code that writes one and the code that only copies it."""

FORMAT = 1
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
MODEL_FILES = (DESCRIPTION, WEIGHTS)
