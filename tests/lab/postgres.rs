//! A real PostgreSQL server in the lab.
