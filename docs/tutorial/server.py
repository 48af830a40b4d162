"""Serves a tagger of names. This file is also gunicorn's configuration."""

from typing import Any

import flask

import structjax as sj

bind = "127.0.0.1:8000"
workers = 2
timeout = 120  # Seconds. A worker that takes longer to warm up is restarted.
control_socket_disable = True


def create_app(path: str) -> flask.Flask:
    """Returns the web application. With `--preload`, this runs once, before the fork."""
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 100_000  # Bytes.
    app.config["MODEL"] = model = sj.load(path)

    @app.post("/spans")
    def spans() -> Any:
        match flask.request.get_json():
            case {"text": str(text)}:
                return {"spans": model.predict_spans([text], confidence=True)[0]}
        return {"error": 'expected {"text": "..."}'}, 400

    return app


def post_worker_init(worker: Any) -> None:
    """Runs in each worker, after the fork and before its first request."""
    worker.wsgi.config["MODEL"].warm_up()
