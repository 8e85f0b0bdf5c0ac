"""Security groups, their rules, the templates of those, and address groups."""
