"""A plain FastAPI route around a SavedModel: python -m benchmarks.peer_serve EXPORT

It has the same HTTP stack as ours, and TensorFlow runs each request's ops on the calling thread,
which is its quickest setting for one row.
"""

import os
import socket
import sys
from typing import Any


def main(export: str) -> None:
    os.environ["TF_NUM_INTEROP_THREADS"] = "-1"
    import tensorflow as tf
    import uvicorn
    from fastapi import FastAPI

    model, app = tf.saved_model.load(export), FastAPI()
    signature = model.signatures["serving_default"]
    specs = signature.structured_input_signature[1]

    @app.post("/v1/models/model:predict")
    async def predict(body: dict[str, Any]) -> dict[str, list[float]]:
        rows = body["instances"]
        inputs = {
            name: tf.constant([row[name] for row in rows], one.dtype) for name, one in specs.items()
        }
        return {"predictions": signature(**inputs)["probability"].numpy().tolist()}

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
    uvicorn.Server(uvicorn.Config(app, access_log=False)).run([listener])


if __name__ == "__main__":
    main(sys.argv[1])
