"""The console's files, served from memory. A read from disk takes several turns of a thread, and each turn waits for
the interpreter that a busy loop holds."""

import gzip
from functools import cache
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from forelight.web.gate import CONSOLE_FILES

_FOLDER = Path(__file__).with_name("console")
_PAGE = "index.html"
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def file_routes() -> APIRouter:
    router, files = APIRouter(include_in_schema=False), _files()

    async def file(request: Request) -> Response:
        name = request.path_params.get("name", _PAGE)
        if name not in files:
            raise HTTPException(404)
        body, headers = files[name], {}
        if "gzip" in request.headers.get("accept-encoding", ""):
            body, headers = _compressed(body), {"Content-Encoding": "gzip", "Vary": "Accept-Encoding"}
        return Response(body, headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])

    for path in ("/", CONSOLE_FILES + "{name:path}"):
        router.add_api_route(path, file, methods=["GET", "HEAD"])
    return router


_compressed = cache(gzip.compress)


@cache
def _files() -> dict[str, bytes]:
    """The page names every module, so that a browser need not find them one level of imports at a time."""
    paths = sorted(path for path in _FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES)
    files = {path.relative_to(_FOLDER).as_posix(): path.read_bytes() for path in paths}
    links = "".join(f'<link rel="modulepreload" href="console/{name}">' for name in files if name.endswith(".js"))
    return files | {_PAGE: files[_PAGE].replace(b"</head>", f"{links}</head>".encode())}
