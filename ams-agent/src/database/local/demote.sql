-- Leaves the parent's superusers all that they had over the data, and nothing over the server.
DO $$
DECLARE former text[] := ARRAY(SELECT rolname FROM pg_roles WHERE rolsuper AND rolname <> current_user
                               ORDER BY rolname <> current_setting('ams.role'));
        one text; other text;
BEGIN
    FOREACH one IN ARRAY former LOOP
        EXECUTE format('ALTER ROLE %I NOSUPERUSER INHERIT CREATEDB CREATEROLE BYPASSRLS', one);
        EXECUTE format('GRANT pg_read_all_data, pg_write_all_data, pg_monitor, pg_signal_backend TO %I', one);
        EXECUTE format('GRANT SET ON PARAMETER session_replication_role TO %I', one);
    END LOOP;
    FOREACH one IN ARRAY former LOOP
        FOR other IN SELECT rolname FROM pg_roles WHERE rolname !~ '^pg_' AND NOT rolsuper LOOP
            -- Memberships cannot form a circle.
            IF NOT pg_has_role(other, one, 'MEMBER') THEN
                EXECUTE format('GRANT %I TO %I WITH ADMIN OPTION', other, one);
            END IF;
        END LOOP;
    END LOOP;
END $$;
-- These reach the server's own files. Before PostgreSQL 16, CREATEROLE may grant any role but a superuser.
DELETE FROM pg_auth_members WHERE pg_get_userbyid(roleid) ~ '^pg_(execute_server_program|(read|write)_server_files)$';
UPDATE pg_authid SET rolsuper = true WHERE rolname ~ '^pg_(execute_server_program|(read|write)_server_files)$'
