"""The web server. It shows patients' tissue, perhaps on a shared node, so only whoever holds its token gets in."""

import html
import os
import secrets
import tempfile
import threading
import webbrowser
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from cheroot import wsgi
from cheroot.server import HTTPConnection
from flask import Flask, Response, abort, jsonify, redirect, request

from pathomics.core.errors import PathomicsError
from pathomics.viewer import routes
from pathomics.viewer.catalogue import Catalogue
from pathomics.viewer.settings import ViewSettings

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Tissue does not stay in the browser's cache on disk.
    "Cache-Control": "no-store",
}
_NO_TOKEN = "Open the address that pathomics view printed. It holds a token, which is new at each start."


def _application(catalogue: Catalogue, out: Path, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    # A tunnel may have any port. Other names are refused, since a web site can point its own at this machine.
    app.config.update(TRUSTED_HOSTS=["localhost", "127.0.0.1"], MAX_CONTENT_LENGTH=8 << 20)

    @app.before_request
    def admit() -> Any:
        # Ports share their cookies, and one person may run several viewers.
        cookie = f"pathomics-{request.host.rpartition(':')[2]}"
        given = request.args.get("token", request.cookies.get(cookie, ""))
        if not secrets.compare_digest(given.encode(), token.encode()):
            return Response(_NO_TOKEN, 403, mimetype="text/plain")
        if request.method == "POST" and not (request.is_json and request.origin in (None, request.host_url[:-1])):
            abort(403)
        if "token" in request.args and not request.path.startswith("/api/"):
            response = redirect("/slide.html" if request.path == "/slide.html" else "/")
            response.set_cookie(cookie, token, httponly=True, samesite="Lax")
            return response
        return None

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(PathomicsError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> tuple[Response, int]:
        return jsonify(error=str(error)), 400

    for blueprint in (routes.pages(), routes.cohort(catalogue, out), routes.one_slide(catalogue, out)):
        app.register_blueprint(blueprint)
    return app


class _Connection(HTTPConnection):
    def close(self) -> None:
        """Cheroot leaves this to the collector, which prints a traceback for each tile that the browser gave up on."""
        with suppress(OSError):
            self.wfile.close()
        super().close()


class Viewer:
    """It serves on loopback until it is closed. `url` holds the token."""

    def __init__(self, settings: ViewSettings, out: Path) -> None:
        catalogue, token = Catalogue(settings), secrets.token_urlsafe(32)
        server = wsgi.Server(("127.0.0.1", settings.port), _application(catalogue, out, token), numthreads=4)
        server.ConnectionClass = _Connection
        try:
            server.prepare()
        except OSError as error:
            raise PathomicsError(f"port={settings.port} is taken. Choose another, or port=0 for any.") from error
        self.port = server.bind_addr[1]
        self.url = f"http://127.0.0.1:{self.port}/?token={token}"
        self._serving, self._closing = threading.Thread(target=server.serve, daemon=True), ExitStack()
        self._serving.start()
        self._closing.callback(catalogue.close)
        self._closing.callback(server.stop)
        if settings.browser and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            self._open_browser()

    def _open_browser(self) -> None:
        """Through a private file, because other users can read a browser's command line."""
        page = Path(self._closing.enter_context(tempfile.TemporaryDirectory())) / "viewer.html"
        page.write_text(f'<meta http-equiv="refresh" content="0; url={html.escape(self.url)}">')
        webbrowser.open(page.as_uri())

    def wait(self) -> None:
        self._serving.join()

    def close(self) -> None:
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
