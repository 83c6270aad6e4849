-- The statements that let the role $1 read, and take from PUBLIC whatever would let it write.
SELECT format('REVOKE ALL ON DATABASE %I FROM PUBLIC; GRANT CONNECT ON DATABASE %1$I TO %I',
              current_database(), $1)
UNION ALL
SELECT format('REVOKE CREATE ON SCHEMA %I FROM PUBLIC; GRANT USAGE ON SCHEMA %1$I TO %I', nspname, $1)
FROM pg_namespace
WHERE nspname !~ '^pg_|^information_schema$' AND pg_has_role(nspowner, 'USAGE')
UNION ALL
SELECT format('REVOKE ALL ON %s FROM PUBLIC; GRANT SELECT ON %1$s TO %I', oid::regclass, $1)
FROM pg_class
WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND pg_has_role(relowner, 'USAGE')
UNION ALL
-- The reader sees the rows that the owner would.
SELECT format('CREATE POLICY %I ON %s FOR SELECT TO %1$I USING (true)', $1, oid::regclass)
FROM pg_class
WHERE relrowsecurity AND NOT relforcerowsecurity AND pg_has_role(relowner, 'USAGE')
UNION ALL
-- These write with their owner's privileges, or make large objects, which needs none.
SELECT format('REVOKE EXECUTE ON ROUTINE %s FROM PUBLIC', oid::regprocedure)
FROM pg_proc
WHERE pg_has_role(proowner, 'USAGE')
  AND (prosecdef OR proname IN ('lo_creat', 'lo_create', 'lo_from_bytea'))
