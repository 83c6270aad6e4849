-- The statements that make the parent's roles, without their passwords, each with what it stands for.
SELECT 'the role ' || quote_ident(rolname),
       concat_ws(' ', 'CREATE ROLE', quote_ident(rolname),
                 CASE WHEN rolsuper THEN 'SUPERUSER' END, CASE WHEN NOT rolinherit THEN 'NOINHERIT' END,
                 CASE WHEN rolcreaterole THEN 'CREATEROLE' END, CASE WHEN rolcreatedb THEN 'CREATEDB' END,
                 CASE WHEN rolcanlogin THEN 'LOGIN' END, CASE WHEN rolbypassrls THEN 'BYPASSRLS' END,
                 'CONNECTION LIMIT', rolconnlimit)
FROM pg_roles WHERE rolname !~ '^pg_|^ams_[0-9a-f]{12}'
UNION ALL
-- Since PostgreSQL 16 each membership has options of its own, and there can be one for each grantor.
SELECT format('the membership of %s in %s', member::regrole, roleid::regrole),
       format('GRANT %s TO %s', roleid::regrole, member::regrole)
       || CASE WHEN current_setting('server_version_num')::int >= 160000
               THEN format(' WITH ADMIN %s, INHERIT %s, SET %s', bool_or(admin_option)::text,
                           bool_or((to_jsonb(m) ->> 'inherit_option')::bool)::text,
                           bool_or((to_jsonb(m) ->> 'set_option')::bool)::text)
               WHEN bool_or(admin_option) THEN ' WITH ADMIN OPTION' ELSE '' END
FROM pg_auth_members m
WHERE pg_get_userbyid(member) !~ '^pg_|^ams_[0-9a-f]{12}' AND pg_get_userbyid(roleid) !~ '^ams_[0-9a-f]{12}'
GROUP BY member, roleid
