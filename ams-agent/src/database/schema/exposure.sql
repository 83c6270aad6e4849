-- One row for each way by which everyone, or a role that a data API hands to strangers, gets at rows
-- without row security. `id` changes whenever that way does, and `part` is a column's number, or 0.
WITH RECURSIVE strangers (role, shown) AS (
    SELECT 'public'::name, 'PUBLIC'
    UNION ALL SELECT rolname, rolname::text FROM pg_roles WHERE rolname IN ('anon', 'authenticated')
), members AS MATERIALIZED (
    SELECT objid FROM pg_depend WHERE deptype = 'e'
), usable AS MATERIALIZED (
    SELECT c.oid, relkind, relrowsecurity, role, shown, privilege,
           CASE privilege WHEN 'SELECT' THEN 'read' ELSE 'write' END AS access,
           -- One more column is one more exposure.
           CASE WHEN has_table_privilege(role, c.oid, privilege) THEN 0 ELSE attnum END AS part
    FROM pg_class c, strangers, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) privilege,
         LATERAL (SELECT 0 AS attnum WHERE has_table_privilege(role, c.oid, privilege)
                  UNION ALL
                  SELECT attnum FROM pg_attribute
                  WHERE attrelid = c.oid AND attacl IS NOT NULL AND NOT attisdropped
                    AND CASE WHEN privilege <> 'DELETE'
                             THEN has_column_privilege(role, c.oid, attnum, privilege) END) granted
    WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'f', 'v', 'm') AND relpersistence <> 't'
      AND c.oid NOT IN (SELECT objid FROM members) AND has_schema_privilege(role, relnamespace, 'USAGE')
), reads AS MATERIALIZED (
    SELECT DISTINCT ev_class AS view, refobjid AS source, relkind = 'm' AS is_copy,
           coalesce(array_to_string(reloptions, ' ') ~* 'security_invoker=(t|y|on|1)', false) AS as_caller
    FROM pg_rewrite r JOIN pg_depend ON classid = r.tableoid AND objid = r.oid JOIN pg_class v ON v.oid = ev_class
    WHERE ev_class >= 16384 AND refclassid = 'pg_class'::regclass AND refobjid <> ev_class
), sources AS (
    SELECT view, source, is_copy FROM reads WHERE NOT as_caller
    UNION
    SELECT s.view, r.source, s.is_copy OR r.is_copy FROM sources s JOIN reads r ON r.view = s.source
    WHERE s.is_copy OR NOT r.as_caller
)
SELECT 'open_table' AS kind, concat_ws(' ', oid, privilege) AS id, part::int,
       'table ' || oid::regclass AS object, shown AS role, access, '' AS detail
FROM usable WHERE relkind IN ('r', 'p', 'f') AND NOT relrowsecurity
UNION ALL
SELECT 'open_view', concat_ws(' ', v.oid::regclass, privilege, t.oid,
                              (SELECT md5(ev_action::text) FROM pg_rewrite WHERE ev_class = v.oid AND ev_type = '1')), part,
       CASE v.relkind WHEN 'v' THEN 'view ' ELSE 'materialized view ' END || v.oid::regclass,
       shown, access, t.oid::regclass::text
FROM usable v JOIN sources ON view = v.oid JOIN pg_class t ON t.oid = source
WHERE t.relkind IN ('r', 'p', 'f')
  -- Asking fails for a foreign table whose wrapper has no handler.
  AND CASE WHEN access = 'read' THEN true WHEN v.relkind <> 'v' THEN false
           WHEN EXISTS (SELECT FROM pg_foreign_data_wrapper WHERE fdwhandler = 0) THEN true
           ELSE pg_relation_is_updatable(v.oid, true) > 0 END
  AND (t.relrowsecurity OR NOT (has_table_privilege(role, t.oid, privilege)
                                AND has_schema_privilege(role, t.relnamespace, 'USAGE')))
UNION ALL
SELECT 'open_policy', concat_ws(' ', polrelid, clause, privilege, stage), 0,
       format('policy %I on %s', polname, polrelid::regclass), shown, access, ''
FROM pg_policy p JOIN pg_class c ON c.oid = polrelid, strangers,
     LATERAL (VALUES ('using', polqual), ('check', polwithcheck)) conditions (clause, condition),
     LATERAL (VALUES ('r', 'SELECT', 'read'), ('a', 'INSERT', 'write'), ('w', 'UPDATE', 'write'),
                     ('d', 'DELETE', 'write')) commands (letter, privilege, access),
     -- It is news when it is written, and again when a grant or a dropped restriction gives it effect.
     LATERAL (SELECT 'written'
              UNION ALL
              SELECT 'in effect'
              WHERE (has_table_privilege(role, polrelid, privilege)
                     OR CASE WHEN privilege <> 'DELETE' THEN has_any_column_privilege(role, polrelid, privilege) END)
                AND has_schema_privilege(role, relnamespace, 'USAGE')
                AND NOT EXISTS (SELECT FROM pg_policy r WHERE r.polrelid = p.polrelid AND NOT r.polpermissive
                                  AND r.polcmd::text IN ('*', letter))) stages (stage)
WHERE polpermissive AND relrowsecurity AND polcmd::text IN ('*', letter)
  AND NOT (clause = 'check' AND access = 'read')
  AND EXISTS (SELECT FROM unnest(polroles) named
              WHERE CASE WHEN named = 0 OR role = 'public' THEN named = 0
                         ELSE pg_has_role(role, named, 'USAGE') END)
  AND condition::text !~ '^[{]BOOLEXPR :boolop (and|not)'
  AND translate(pg_get_expr(condition, polrelid), '()', '') ~ '(^| OR )(true|(\S+) = \3)($| OR )'
UNION ALL
SELECT 'open_function', concat_ws(' ', p.oid::regprocedure, md5(pg_get_functiondef(p.oid))), 0,
       'function ' || p.oid::regprocedure, shown, 'call', ''
FROM pg_proc p, strangers
WHERE p.oid >= 16384 AND prosecdef AND p.oid NOT IN (SELECT objid FROM members)
  AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
  AND has_function_privilege(role, p.oid, 'EXECUTE') AND has_schema_privilege(role, pronamespace, 'USAGE')
