"""The API and the console. Only this package imports FastAPI, uvicorn and prometheus_client."""
