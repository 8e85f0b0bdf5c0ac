"""Alembic's entry point. The caller owns the connection and its transaction."""

from alembic import context

from kaon.store.schema import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table="kaon_format",
    render_as_batch=True,
)
context.run_migrations()
