"""Pure functions from stored objects to the northbound rows that should exist."""
