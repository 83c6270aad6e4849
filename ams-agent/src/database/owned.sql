-- Every object of the user's that has an owner of its own. Built-in objects have ids below 16384.
WITH objects (kind, class, id, owner) AS (
    SELECT 'SCHEMA', tableoid, oid, nspowner FROM pg_namespace
    WHERE nspname = 'public' OR (oid >= 16384 AND nspname !~ '^pg_')
  UNION ALL
    SELECT 'TABLE', tableoid, oid, relowner FROM pg_class
    WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND relpersistence <> 't'
  UNION ALL
    -- The owner of a function in C or an untrusted language could misuse it against the server.
    SELECT 'ROUTINE', tableoid, oid, proowner FROM pg_proc
    WHERE oid >= 16384
      AND (prokind = 'a' OR prolang IN (SELECT oid FROM pg_language WHERE lanpltrusted))
  UNION ALL SELECT 'TYPE', tableoid, oid, typowner FROM pg_type WHERE oid >= 16384
  UNION ALL SELECT 'COLLATION', tableoid, oid, collowner FROM pg_collation WHERE oid >= 16384
  UNION ALL SELECT 'OPERATOR', tableoid, oid, oprowner FROM pg_operator WHERE oid >= 16384
  UNION ALL SELECT 'STATISTICS', tableoid, oid, stxowner FROM pg_statistic_ext
  UNION ALL SELECT 'TEXT SEARCH CONFIGURATION', tableoid, oid, cfgowner FROM pg_ts_config WHERE oid >= 16384
  UNION ALL SELECT 'TEXT SEARCH DICTIONARY', tableoid, oid, dictowner FROM pg_ts_dict WHERE oid >= 16384
  UNION ALL SELECT 'LARGE OBJECT', 'pg_largeobject'::regclass, oid, lomowner FROM pg_largeobject_metadata
)
SELECT kind || ' ' || (pg_identify_object(class, id, 0)).identity AS object,
       pg_has_role(owner, 'USAGE') AS ours
FROM objects
WHERE pg_get_userbyid(owner) <> 'pg_database_owner'
  -- An extension's members stay with it. Row types, array types and a column's sequence follow
  -- what they belong to.
  AND NOT EXISTS (
    SELECT FROM pg_depend
    WHERE classid = class AND objid = id AND objsubid = 0
      AND (deptype IN ('e', 'i') OR (deptype = 'a' AND kind = 'TABLE' AND refobjsubid > 0)))
-- A new owner must be able to create in the object's schema.
ORDER BY kind <> 'SCHEMA'
