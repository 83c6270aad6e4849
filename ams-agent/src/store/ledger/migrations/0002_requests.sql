-- The review gate. `entry` is the request as JSON; the other columns are there to find it.
CREATE TABLE requests (
    id BIGINT PRIMARY KEY,
    -- Each of these is "attempt:ID", "tenant:NAME" or "repo:PATH".
    asker TEXT NOT NULL,
    -- Null unless it is approved.
    grantee TEXT,
    tenant TEXT NOT NULL,
    pending BIGINT NOT NULL,
    entry TEXT NOT NULL
);

CREATE INDEX requests_by_asker ON requests (asker, pending);
CREATE INDEX requests_by_grantee ON requests (grantee);
CREATE INDEX requests_by_tenant ON requests (tenant);
