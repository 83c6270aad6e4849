-- What this role cannot copy, why, the argument that has pg_dump pass over it, and its name if it is a sequence.
WITH relations AS (
    SELECT c.oid, relkind, c.oid::regclass::text AS name,
           format('"%s"."%s"', replace(nspname, '"', '""'), replace(relname, '"', '""')) AS pattern,
           has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS is_readable
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'S') AND relpersistence <> 't'
)
SELECT 'the table ' || name, format('%I may not read it', current_user), '--exclude-table=' || pattern, NULL
FROM relations WHERE relkind <> 'S' AND NOT is_readable
UNION ALL
SELECT 'some rows of ' || name, format('row security decides which of them %I sees', current_user), NULL, NULL
FROM relations WHERE relkind <> 'S' AND is_readable AND row_security_active(oid)
UNION ALL
SELECT 'the value of the sequence ' || name,
       format('%I may not read it, so it goes on from the highest value in its column', current_user),
       '--exclude-table-data=' || pattern, name
FROM relations WHERE relkind = 'S' AND NOT is_readable
UNION ALL
SELECT 'the large objects', format('%I does not own them all', current_user), '--no-blobs', NULL
WHERE EXISTS (SELECT FROM pg_largeobject_metadata WHERE NOT pg_has_role(lomowner, 'USAGE'))
UNION ALL
SELECT DISTINCT 'the user mappings of the foreign server ' || quote_ident(srvname),
       'they hold logins, and the fork has no network', NULL, NULL
FROM pg_user_mappings
UNION ALL
SELECT 'the subscription ' || quote_ident(subname), 'the fork has no network', NULL, NULL
FROM pg_subscription WHERE subdbid = (SELECT oid FROM pg_database WHERE datname = current_database())
UNION ALL
SELECT 'the security labels of ' || provider, 'the fork does not load their provider', NULL, NULL
FROM pg_seclabel GROUP BY provider
