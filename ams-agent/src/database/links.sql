-- What would let any role make the server open a connection, and the statement that closes it.
SELECT 'the extension ' || extname AS link,
       format('REVOKE EXECUTE ON ROUTINE %s FROM PUBLIC', objid::regprocedure) AS remedy
FROM pg_extension JOIN pg_depend ON refclassid = pg_extension.tableoid AND refobjid = pg_extension.oid
WHERE extname IN ('dblink', 'http', 'pg_net') AND deptype = 'e'
  AND CASE WHEN classid = 'pg_proc'::regclass THEN has_function_privilege('public', objid, 'EXECUTE') END
UNION ALL
SELECT 'a user mapping for the foreign server ' || srvname,
       format('DROP USER MAPPING FOR %s SERVER %I',
              CASE umuser WHEN 0 THEN 'PUBLIC' ELSE quote_ident(usename) END, srvname)
FROM pg_user_mappings WHERE umuser = 0 OR usename = current_user
UNION ALL
SELECT 'the foreign server ' || srvname,
       format('REVOKE USAGE ON FOREIGN SERVER %I FROM PUBLIC', srvname)
FROM pg_foreign_server WHERE has_server_privilege('public', oid, 'USAGE')
UNION ALL
SELECT 'the foreign-data wrapper ' || fdwname,
       format('REVOKE USAGE ON FOREIGN DATA WRAPPER %I FROM PUBLIC', fdwname)
FROM pg_foreign_data_wrapper WHERE has_foreign_data_wrapper_privilege('public', oid, 'USAGE')
