-- One row for each object of the database ?1: its kind, its name, its table and its definition.
WITH listed AS (
    SELECT * FROM (SELECT 'main' AS schema, * FROM main.sqlite_schema
                   UNION ALL SELECT 'earlier', * FROM earlier.sqlite_schema)
    WHERE schema = ?1 AND name NOT LIKE 'sqlite!_%' ESCAPE '!'
      AND name NOT IN (SELECT name FROM pragma_table_list WHERE schema = ?1 AND type = 'shadow')
), tables AS (
    SELECT name FROM listed WHERE type = 'table' AND rootpage > 0
)
SELECT type, name, tbl_name, CASE WHEN type <> 'table' OR rootpage = 0 THEN sql ELSE '' END FROM listed
UNION ALL
SELECT 'column', t.name || '.' || c.name, t.name,
       lower(c.type) || iif(c."notnull", ' not null', '') || coalesce(' default ' || c.dflt_value, '')
       || iif(c.hidden, ' generated always', '')
FROM tables t, pragma_table_xinfo(t.name, ?1) c
UNION ALL
SELECT 'constraint', 'foreign key (' || group_concat(k."from", ', ') || ') on ' || t.name, t.name,
       'references ' || k."table" || ' on update ' || lower(k.on_update) || ' on delete ' || lower(k.on_delete)
FROM tables t, pragma_foreign_key_list(t.name, ?1) k GROUP BY t.name, k.id
UNION ALL
SELECT 'constraint', 'unique (' || group_concat(c.name, ', ') || ') on ' || t.name, t.name, ''
FROM tables t, pragma_index_list(t.name, ?1) i, pragma_index_info(i.name, ?1) c
WHERE i.origin = 'u' GROUP BY t.name, i.name
