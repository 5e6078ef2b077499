-- Version 1. Times are milliseconds, and states are those of `job::State`.

CREATE TABLE server (name TEXT NOT NULL, next_id INTEGER NOT NULL) STRICT;
INSERT INTO server VALUES (lower(hex(randomblob(4))), 0);

CREATE TABLE variables (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

CREATE TABLE machines (
    key TEXT PRIMARY KEY,
    address TEXT NOT NULL,
    class TEXT NOT NULL,
    faults INTEGER NOT NULL
) STRICT;

CREATE TABLE groups (id INTEGER PRIMARY KEY, is_matrix INTEGER NOT NULL) STRICT;

CREATE TABLE specs (id INTEGER PRIMARY KEY, json TEXT NOT NULL) STRICT;

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    spec INTEGER NOT NULL,
    point INTEGER NOT NULL,
    class TEXT NOT NULL,
    state INTEGER NOT NULL,
    matrix INTEGER,
    tag INTEGER,
    machine TEXT,
    timeout INTEGER,
    started INTEGER,
    ended INTEGER,
    log TEXT,
    results TEXT,
    error TEXT,
    successor INTEGER,
    login TEXT,
    failures INTEGER NOT NULL,
    not_before INTEGER NOT NULL
) STRICT;
CREATE INDEX queue ON jobs (class, id, not_before) WHERE state = 0 AND machine IS NULL;
CREATE INDEX pinned ON jobs (id) WHERE state = 0 AND machine IS NOT NULL;
CREATE INDEX by_matrix ON jobs (matrix) WHERE matrix IS NOT NULL;
CREATE INDEX by_row ON jobs (coalesce(tag, matrix, id), state);

-- A job has one attempt at a time, and so has a machine, unless it is Slurm that chooses it.
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER NOT NULL UNIQUE,
    machine TEXT UNIQUE,
    json TEXT NOT NULL
) STRICT;
