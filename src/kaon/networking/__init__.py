"""The Networking API's resources: their wire fields, tables and rules."""
