"""The same rules, kept in the Placement of `[placement]`. Imported only where that is in use."""
