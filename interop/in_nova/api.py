"""Serves the Compute API and, under /image, as much of the Image API as a boot reads.

It takes $ORIGIN and $IMAGE_NAME from the environment, since Nova reads the arguments.
"""

# First, since importing it chooses between threads and eventlet for all that follows.
from nova.wsgi.osapi_compute import application as compute

# isort: split
import json
import os
import uuid

import waitress

ORIGIN = os.environ["ORIGIN"]
IMAGE = {
    "id": str(uuid.uuid4()),
    "name": os.environ["IMAGE_NAME"],
    "status": "active",
    "visibility": "public",
    "disk_format": "raw",
    "container_format": "bare",
    "size": 1,
    "min_ram": 0,
    "min_disk": 0,
}
LINK = {"rel": "self", "href": f"{ORIGIN}/image/v2/"}
DOCUMENTS = {
    "/image": {"versions": [{"id": "v2.0", "status": "CURRENT", "links": [LINK]}]},
    "/image/v2/images": {"images": [IMAGE]},
    f"/image/v2/images/{IMAGE['id']}": IMAGE,
    "/image/v2/schemas/image": {"name": "image", "properties": {key: {} for key in IMAGE}},
}


def application(environ, start_response):
    path = environ["PATH_INFO"].rstrip("/")
    if not path.startswith("/image"):
        return compute(environ, start_response)
    status = "200 OK" if path in DOCUMENTS else "404 Not Found"
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(DOCUMENTS.get(path, {})).encode()]


waitress.serve(application, listen=ORIGIN.removeprefix("http://"), threads=6)
