"""gRPC, without its own log. It would print every failed handshake, of which the caller is told anyway."""

import os
from typing import Any

os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc as _grpc

grpc: Any = _grpc
