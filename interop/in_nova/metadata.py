"""Serves Nova's metadata API at $LISTEN."""

from nova.wsgi.metadata import application

# isort: split
import os

import waitress

waitress.serve(application, listen=os.environ["LISTEN"], threads=2)
