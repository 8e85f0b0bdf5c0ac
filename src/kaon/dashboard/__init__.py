"""The read-only web view at `/ui`, and the summaries that it asks of the API."""
