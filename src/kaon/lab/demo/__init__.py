"""A small cloud with some of everything, and what to try on it."""
