"""PostgreSQL. Only its users import this package, and with it psycopg."""
