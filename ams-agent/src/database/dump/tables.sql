-- Each table of the user's: its names, the tables that hold its rows, those that it refers to, and
-- its columns.
WITH RECURSIVE family (top, member) AS (
    SELECT oid, oid FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p') AND oid >= 16384
    UNION SELECT top, inhrelid FROM family JOIN pg_catalog.pg_inherits ON inhparent = member
)
SELECT c.oid AS id, nspname::text AS schema, relname::text AS name, relkind = 'r' AS has_rows,
       pg_catalog.pg_table_is_visible(c.oid) AS is_visible,
       ARRAY(SELECT member FROM family WHERE top = c.oid) AS family,
       ARRAY(SELECT confrelid FROM pg_catalog.pg_constraint WHERE conrelid = c.oid AND contype = 'f') AS refers_to,
       coalesce(columns, '{}') AS columns, coalesce(types, '{}') AS types
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace,
LATERAL (SELECT pg_catalog.array_agg(attname::text ORDER BY attnum) AS columns,
                pg_catalog.array_agg(pg_catalog.format_type(atttypid, atttypmod) ORDER BY attnum) AS types
         FROM pg_catalog.pg_attribute
         WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '') stored
WHERE relkind IN ('r', 'p') AND c.oid >= 16384 AND relpersistence <> 't'
