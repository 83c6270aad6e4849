-- One row for each object of the user's: its kind, an id that survives renaming, its full and its
-- own name, the id of the table that it is part of, and its definition.
WITH members AS MATERIALIZED (
    SELECT objid FROM pg_depend WHERE deptype = 'e'
), relations AS MATERIALIZED (
    SELECT *, oid::regclass::text AS name,
           CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view'
                        WHEN 'S' THEN 'sequence' WHEN 'f' THEN 'foreign table' ELSE 'table' END AS kind
    FROM pg_class
    WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND relpersistence <> 't'
      AND oid NOT IN (SELECT objid FROM members)
), columns AS MATERIALIZED (
    SELECT attrelid, attnum, attname, attacl, relowner, attrelid || '.' || attnum AS id,
           name || '.' || quote_ident(attname) AS name,
           concat_ws(' ', format_type(atttypid, atttypmod), CASE WHEN attnotnull THEN 'not null' END,
                     CASE WHEN attidentity <> '' THEN 'generated as identity' END,
                     CASE WHEN attgenerated <> '' THEN 'generated as ' ELSE 'default ' END
                     || (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
                         WHERE atthasdef AND adrelid = attrelid AND adnum = attnum)) AS definition
    FROM relations JOIN pg_attribute ON attrelid = oid
    WHERE attnum > 0 AND NOT attisdropped AND relkind IN ('r', 'p', 'f')
), routines AS MATERIALIZED (
    SELECT *, oid::regprocedure::text AS name FROM pg_proc
    WHERE oid >= 16384 AND oid NOT IN (SELECT objid FROM members) AND pronamespace NOT IN
          (SELECT oid FROM pg_namespace WHERE starts_with(nspname, 'pg_temp_'))
), schemas AS MATERIALIZED (
    SELECT *, quote_ident(nspname) AS name FROM pg_namespace
    WHERE nspname <> 'information_schema' AND NOT starts_with(nspname, 'pg_')
), acls (id, name, part_of, owner, acl) AS (
    SELECT oid::text, kind || ' ' || name, oid, relowner, relacl FROM relations
    UNION ALL SELECT id, 'column ' || name, attrelid, relowner, attacl FROM columns
    UNION ALL SELECT oid::text, 'function ' || name, oid, proowner, proacl FROM routines
    UNION ALL SELECT oid::text, 'schema ' || name, oid, nspowner, nspacl FROM schemas
)
SELECT 'schema' AS kind, oid::text AS id, name, nspname::text AS own_name, 0::oid AS part_of,
       '' AS definition
FROM schemas
UNION ALL
SELECT 'extension', oid::text, quote_ident(extname), extname, 0, 'version ' || extversion
FROM pg_extension
UNION ALL
SELECT kind, oid::text, name, name,
       coalesce((SELECT refobjid FROM pg_depend
                 WHERE relkind = 'S' AND objid = oid AND deptype IN ('a', 'i') LIMIT 1), 0),
       concat_ws(' ', CASE WHEN relpersistence = 'u' THEN 'unlogged' END,
                 array_to_string(reloptions, ' '), pg_get_expr(relpartbound, oid),
                 CASE WHEN relkind IN ('v', 'm') THEN 'as' || pg_get_viewdef(oid) END)
FROM relations
UNION ALL
SELECT 'column', id, name, attname, attrelid, definition FROM columns
UNION ALL
SELECT 'index', indexrelid::text, indexrelid::regclass::text,
       (SELECT relname FROM pg_class WHERE pg_class.oid = indexrelid), indrelid,
       CASE WHEN indisunique THEN 'unique ' ELSE '' END
       || substring(pg_get_indexdef(indexrelid) FROM ' (ON .*)')
FROM relations JOIN pg_index ON indrelid = oid
WHERE indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))
UNION ALL
-- PostgreSQL 18 lists NOT NULL here too; the column has it already.
SELECT 'constraint', c.oid::text, format('%I on %s', conname, name), conname, conrelid,
       pg_get_constraintdef(c.oid)
FROM relations r JOIN pg_constraint c ON conrelid = r.oid WHERE contype <> 'n'
UNION ALL
SELECT 'trigger', t.oid::text, format('%I on %s', tgname, name), tgname, tgrelid,
       CASE WHEN tgenabled = 'D' THEN 'disabled ' ELSE '' END || pg_get_triggerdef(t.oid)
FROM relations r JOIN pg_trigger t ON tgrelid = r.oid WHERE NOT tgisinternal
UNION ALL
SELECT 'row security', oid || ' security', 'on ' || name, '', oid,
       CASE WHEN relforcerowsecurity THEN 'forced' ELSE 'enabled' END
FROM relations WHERE relrowsecurity
UNION ALL
SELECT 'policy', p.oid::text, format('%I on %s', polname, name), polname, polrelid,
       concat_ws(' ', CASE WHEN polpermissive THEN 'permissive' ELSE 'restrictive' END, 'for',
                 CASE polcmd WHEN 'r' THEN 'select' WHEN 'a' THEN 'insert' WHEN 'w' THEN 'update'
                             WHEN 'd' THEN 'delete' ELSE 'all' END, 'to',
                 (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ')
                  FROM unnest(polroles) role),
                 'using ' || pg_get_expr(polqual, polrelid),
                 'with check ' || pg_get_expr(polwithcheck, polrelid))
FROM relations r JOIN pg_policy p ON polrelid = r.oid
UNION ALL
SELECT 'function', oid::text, name, proname, 0,
       concat_ws(' ', CASE WHEN prosecdef THEN 'security definer' END,
                 CASE WHEN NOT has_function_privilege('public', oid, 'EXECUTE') THEN 'not public' END,
                 'body ' || left(encode(sha256(textsend(
                     CASE WHEN prokind = 'a' THEN prosrc ELSE pg_get_functiondef(oid) END)), 'hex'), 16))
FROM routines
UNION ALL
SELECT 'type', t.oid::text, t.oid::regtype::text, t.oid::regtype::text, 0,
       concat_ws(' ', format_type(nullif(typbasetype, 0), typtypmod),
                 (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
                  FROM pg_enum WHERE enumtypid = t.oid),
                 (SELECT string_agg(pg_get_constraintdef(oid), ' ' ORDER BY conname)
                  FROM pg_constraint WHERE contypid = t.oid),
                 (SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
                  FROM pg_attribute WHERE attrelid = typrelid AND NOT attisdropped))
FROM pg_type t
WHERE t.oid >= 16384 AND t.oid NOT IN (SELECT objid FROM members)
  AND (typtype IN ('d', 'e', 'r') OR typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c'))
UNION ALL
-- Functions are open to PUBLIC by default, so their own row says when they are not.
SELECT 'grant', id || ' to ' || grantee,
       format('on %s to %s', name, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END),
       '', part_of,
       string_agg(privilege_type || CASE WHEN is_grantable THEN ' with grant option' ELSE '' END,
                  ', ' ORDER BY privilege_type)
FROM acls, aclexplode(acl)
WHERE grantee <> owner AND NOT (grantee = 0 AND privilege_type = 'EXECUTE')
GROUP BY id, name, part_of, grantee
