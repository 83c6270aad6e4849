-- The statements for what pg_dump leaves out: who owns the database and its extensions, and who may enter.
SELECT 'the owner of the database', format('ALTER DATABASE %I OWNER TO %s', datname, datdba::regrole)
FROM pg_database WHERE datname = current_database()
UNION ALL
SELECT 'the grants on the database', format('REVOKE ALL ON DATABASE %I FROM PUBLIC', datname)
FROM pg_database WHERE datname = current_database() AND datacl IS NOT NULL
UNION ALL
SELECT 'a grant on the database',
       format('GRANT %s ON DATABASE %I TO %s', privilege_type, datname,
              CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
       || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
FROM pg_database, aclexplode(datacl)
WHERE datname = current_database()
UNION ALL
SELECT 'the owner of the extension ' || quote_ident(extname),
       format('UPDATE pg_extension SET extowner = %L::regrole WHERE extname = %L', extowner::regrole, extname)
FROM pg_extension
