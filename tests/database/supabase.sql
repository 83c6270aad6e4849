-- Shaped like a Supabase project: requests log in as one role, and become another with their claims.
CREATE ROLE anon NOINHERIT;
CREATE ROLE authenticated NOINHERIT;
CREATE ROLE service_role NOINHERIT BYPASSRLS;
CREATE ROLE auth_admin NOINHERIT;
CREATE ROLE authenticator LOGIN NOINHERIT IN ROLE anon, authenticated, service_role;
GRANT anon, authenticated, service_role, pg_read_all_data TO app;
ALTER ROLE app BYPASSRLS;
ALTER ROLE anon SET statement_timeout = '3s';

CREATE SCHEMA auth AUTHORIZATION auth_admin;
GRANT USAGE ON SCHEMA auth TO app, anon, authenticated, service_role;
SET ROLE auth_admin;
CREATE TABLE auth.users (id text PRIMARY KEY);
GRANT REFERENCES ON auth.users TO app;
INSERT INTO auth.users VALUES ('ann'), ('bo');
CREATE FUNCTION auth.uid() RETURNS text STABLE LANGUAGE sql
    AS $$SELECT nullif(current_setting('request.jwt.claims', true), '')::jsonb ->> 'sub'$$;

SET ROLE app;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO anon, authenticated, service_role;
CREATE TABLE posts (author text REFERENCES auth.users, body text, is_public bool);
INSERT INTO posts VALUES ('ann', 'ann public', true), ('ann', 'ann private', false), ('bo', 'bo private', false);
ALTER TABLE posts ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY anyone ON posts FOR SELECT TO anon, authenticated USING (is_public);
CREATE POLICY own ON posts TO authenticated USING (author = auth.uid());
