"""Derives OVN's northbound rows from the store, and reports what the hosts say back."""
