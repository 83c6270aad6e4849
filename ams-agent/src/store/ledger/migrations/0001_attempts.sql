-- Times are microseconds since 1970. An empty tenant is the operator.
CREATE TABLE runs (
    run_id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    repo TEXT,
    base TEXT,
    chain TEXT,
    created_at BIGINT NOT NULL
);

CREATE TABLE run_attempts (
    position BIGINT PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs (run_id),
    number BIGINT NOT NULL,
    tenant TEXT NOT NULL,
    host TEXT NOT NULL,
    repository TEXT NOT NULL,
    -- 1 while it counts against quotas, 2 once its supervisor is known to be dead, 0 when finished.
    open BIGINT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (run_id, number)
);

CREATE INDEX run_attempts_open ON run_attempts (open) WHERE open > 0;
CREATE INDEX run_attempts_by_repository ON run_attempts (repository, position);
