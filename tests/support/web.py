import functools
import shutil
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from os import environ

from tests.support import need, need_modules


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serve(folder, handler=Files):
    """Gives the loopback URL of a folder, with a slash at its end."""
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(handler, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def need_chromium():
    need_modules("playwright")
    programs = map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"))
    found = environ.get("UIMCP_BROWSER") or next(filter(None, programs), None)
    need(found, "needs Chromium on PATH, or UIMCP_BROWSER")
    return shutil.which(found)


def write_pages(folder, pages):
    """Write each page as `NAME.html`, beside an empty index."""
    for name, page in {"index": "", **pages}.items():
        (folder / f"{name}.html").write_text(f"<!doctype html><meta charset=utf-8>{page}", "utf-8")
