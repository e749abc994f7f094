"""Opening a SQLite or PostgreSQL database: transactions, locks, migrating and copying."""
