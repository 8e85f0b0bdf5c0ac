"""Serves the Compute API and, under /image, as much of the Image API as a boot reads.

It takes $ORIGIN and $IMAGES from the environment, since Nova reads the arguments. The second is a
JSON list of each image's own fields, with the `path` of its data if it has any.
"""

# First, since importing it chooses between threads and eventlet for all that follows.
from nova.wsgi.osapi_compute import application as compute

# isort: split
import json
import os
from pathlib import Path

import waitress

ORIGIN = os.environ["ORIGIN"]
USUAL = {
    "status": "active",
    "visibility": "public",
    "disk_format": "raw",
    "container_format": "bare",
    "size": 1,
    "min_ram": 0,
    "min_disk": 0,
}
IMAGES = [USUAL | image for image in json.loads(os.environ["IMAGES"])]
FILES = {
    f"/image/v2/images/{image['id']}/file": Path(image.pop("path"))
    for image in IMAGES
    if "path" in image
}
LINK = {"rel": "self", "href": f"{ORIGIN}/image/v2/"}
SCHEMA = {
    "name": "image",
    "properties": {key: {} for key in ("id", "name", *USUAL)},
    "additionalProperties": {"type": "string"},
}
DOCUMENTS = {
    "/image": {"versions": [{"id": "v2.0", "status": "CURRENT", "links": [LINK]}]},
    "/image/v2/images": {"images": IMAGES},
    "/image/v2/schemas/image": SCHEMA,
    **{f"/image/v2/images/{image['id']}": image for image in IMAGES},
}


def application(environ, start_response):
    path = environ["PATH_INFO"].rstrip("/")
    if not path.startswith("/image"):
        return compute(environ, start_response)
    if path in FILES:
        start_response("200 OK", [("Content-Type", "application/octet-stream")])
        return environ["wsgi.file_wrapper"](FILES[path].open("rb"))
    status = "200 OK" if path in DOCUMENTS else "404 Not Found"
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(DOCUMENTS.get(path, {})).encode()]


waitress.serve(application, listen=ORIGIN.removeprefix("http://"), threads=6)
