"""The database: schema, migrations, the background writer and queries, for SQLite and PostgreSQL."""
