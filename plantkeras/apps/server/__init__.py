"""The HTTP server of `plantkeras serve`, on FastAPI and Uvicorn, without TensorFlow."""
