-- The default privileges of the roles that make this database's tables, each as the end of an
-- ALTER DEFAULT PRIVILEGES statement.
WITH defaults AS (
    SELECT * FROM pg_default_acl
    WHERE pg_get_userbyid(defaclrole) = current_user
       OR defaclrole IN (SELECT datdba FROM pg_database WHERE datname = current_database()
                         UNION SELECT relowner FROM pg_class c WHERE oid >= 16384 AND relkind IN ('r', 'p')
                           AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e'))
)
SELECT 'REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC' FROM defaults
WHERE defaclnamespace = 0 AND defaclobjtype = 'f'
  AND NOT EXISTS (SELECT FROM aclexplode(defaclacl) WHERE grantee = 0)
UNION ALL
SELECT DISTINCT format('%sGRANT %s ON %s TO %s',
           'IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace || ' ',
           string_agg(privilege_type, ', '),
           CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' ELSE 'FUNCTIONS' END,
           CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
FROM defaults, aclexplode(defaclacl)
WHERE grantee <> defaclrole AND defaclobjtype IN ('r', 'S', 'f')
GROUP BY oid, defaclnamespace, defaclobjtype, grantee
