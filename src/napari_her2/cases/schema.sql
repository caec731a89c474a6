-- Format 2. Geometry is WKB in level-0 pixels, details are JSON objects, and times are ISO 8601 in UTC.
CREATE TABLE slides (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    identity TEXT NOT NULL UNIQUE,
    paths TEXT NOT NULL,  -- JSON list: one path, or one for each channel
    relative_paths TEXT NOT NULL,  -- the same from the case folder
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    origin_x INTEGER NOT NULL,  -- corner of the scanned part
    origin_y INTEGER NOT NULL,
    mpp REAL,
    assay TEXT,  -- the one that it is listed under, or NULL
    removed INTEGER NOT NULL DEFAULT 0,  -- 1 by a person, 2 because another slide or case took its place
    file_mpp REAL,  -- the pixel size that the file itself states
    note TEXT  -- how it came into the case, where a reader must know
);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    slide_id INTEGER NOT NULL REFERENCES slides,
    assay TEXT NOT NULL,
    area BLOB,  -- NULL for the whole slide
    mpp REAL NOT NULL,
    settings TEXT NOT NULL,
    software TEXT NOT NULL,
    started TEXT NOT NULL,
    finished TEXT,  -- NULL marks unfinished work, which yields no result
    outcome TEXT,
    gaps BLOB  -- tissue that could not be analysed
);
CREATE TABLE findings (
    run_id INTEGER NOT NULL REFERENCES runs,
    outline BLOB NOT NULL,
    score REAL NOT NULL
);
CREATE INDEX findings_of_run ON findings (run_id);
CREATE TABLE edits (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    slide_id INTEGER NOT NULL REFERENCES slides,
    assay TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'live' CHECK (state IN ('live', 'undone', 'dropped')),
    kind TEXT NOT NULL,
    author TEXT NOT NULL,
    time TEXT NOT NULL,
    details TEXT NOT NULL,
    area BLOB,
    outline BLOB
);
CREATE INDEX edits_of_slide ON edits (slide_id, assay, state);
CREATE TABLE listed (  -- what a cohort's list last said, to tell that from what a person has changed since
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
CREATE TABLE bookmarks (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
