-- The default privileges of the roles that make this database's tables, each as the end of an
-- ALTER DEFAULT PRIVILEGES statement.
WITH makers (role) AS (
    SELECT oid FROM pg_roles WHERE rolname = current_user
    UNION SELECT datdba FROM pg_database WHERE datname = current_database()
    UNION SELECT relowner FROM pg_class c WHERE oid >= 16384 AND relkind IN ('r', 'p')
      AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e')
), defaults AS (
    SELECT * FROM pg_default_acl WHERE defaclrole IN (TABLE makers)
)
-- Any of them may run the migrations, so what one of them would open is open.
SELECT 'REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC' FROM defaults
WHERE defaclnamespace = 0 AND defaclobjtype = 'f'
  AND NOT EXISTS (SELECT FROM aclexplode(defaclacl) WHERE grantee = 0)
HAVING count(*) = (SELECT count(*) FROM makers)
UNION ALL
SELECT DISTINCT format('%sGRANT %s ON %s TO %s',
           'IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace || ' ',
           string_agg(privilege_type, ', '),
           CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' ELSE 'FUNCTIONS' END,
           CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
FROM defaults, aclexplode(defaclacl)
WHERE grantee <> defaclrole AND defaclobjtype IN ('r', 'S', 'f')
GROUP BY oid, defaclnamespace, defaclobjtype, grantee
