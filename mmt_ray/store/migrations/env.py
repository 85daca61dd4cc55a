"""Alembic's entry point. It runs on the connection, and inside the lock, that `database.migrate` holds."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
