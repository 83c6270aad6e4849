//! PostgreSQL URLs, and connecting to them as libpq would.
