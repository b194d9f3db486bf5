"""The entry point of a Hugging Face Space. `ZOO_MODELS` may name more models, separated by spaces."""

import os

from zoo_demo.server import serve

if __name__ == "__main__":
    serve(os.environ.get("ZOO_MODELS", "").split(), host="0.0.0.0" if "SPACE_ID" in os.environ else "127.0.0.1")
