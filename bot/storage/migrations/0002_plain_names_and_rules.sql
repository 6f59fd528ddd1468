-- From format 1 to format 2. schema.sql explains the result.

ALTER TABLE models RENAME COLUMN floor TO learn_after;

ALTER TABLE volumes RENAME TO segments;
ALTER TABLE segments RENAME COLUMN slots TO used;
DROP INDEX volumes_by_model;
CREATE INDEX segments_by_model ON segments (model);

ALTER TABLE messages RENAME COLUMN slot TO ref;
ALTER TABLE messages RENAME COLUMN claimed TO imported;
ALTER TABLE messages ADD COLUMN speaker INTEGER NOT NULL DEFAULT 0;
ALTER TABLE transitions RENAME COLUMN volume TO segment;
ALTER TABLE transitions RENAME COLUMN places TO positions;
ALTER TABLE doomed RENAME TO pending_deletes;
ALTER TABLE pending_deletes RENAME COLUMN slot TO ref;
ALTER TABLE markers RENAME TO tombstones;

ALTER TABLE guilds RENAME COLUMN seen TO last_seen;
ALTER TABLE guilds RENAME COLUMN gap TO gap_after;
ALTER TABLE guilds RENAME COLUMN floor TO learn_after;
UPDATE settings SET guild = -1 WHERE guild = 0;

-- Each kind of rule gets a table.

CREATE TABLE opt_outs (member INTEGER PRIMARY KEY, since INTEGER NOT NULL, until INTEGER);
INSERT INTO opt_outs
SELECT author, 0, nullif(until, 0x7fffffffffffffff) FROM rules WHERE kind = 'opted out';

CREATE TABLE forgets (
    guild   INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    author  INTEGER NOT NULL,
    key     INTEGER NOT NULL,
    hash    BLOB NOT NULL,
    length  INTEGER NOT NULL,
    salt    BLOB NOT NULL,
    until   INTEGER NOT NULL,
    PRIMARY KEY (guild, channel, author, key, hash)
) WITHOUT ROWID;
-- A phrase was the eight-byte digests of its terms. `salted_hash` is in bot/text/phrases.py.
CREATE TEMP TABLE new_salt AS SELECT randomblob(16) AS salt;
INSERT INTO forgets
SELECT guild, channel, author, 0, iif(author, x'', salted_hash(phrase, salt)),
       length(phrase) / 8, iif(author, x'', salt), until
FROM rules, new_salt WHERE kind = 'forgotten';

CREATE TABLE blocked_phrases (
    guild    INTEGER NOT NULL,
    spelling INTEGER NOT NULL,
    PRIMARY KEY (guild, spelling)
) WITHOUT ROWID;
INSERT INTO blocked_phrases SELECT guild, spelling FROM rules WHERE kind = 'blocked';

CREATE TABLE blocked_members (
    guild   INTEGER NOT NULL,
    id      INTEGER NOT NULL,
    is_role INTEGER NOT NULL,
    PRIMARY KEY (guild, id)
) WITHOUT ROWID;
-- Format 1 stored the block of a member or a role as a phrase. It becomes what was meant.
CREATE TEMP TABLE mentions AS
SELECT guild, spelling, CAST(trim(typed, '<@!&>') AS INTEGER) AS id, typed LIKE '<@&%' AS is_role
FROM (SELECT guild, spelling, CAST(text AS TEXT) AS typed
      FROM blocked_phrases JOIN spellings ON id = spelling)
WHERE typed GLOB '<@*[0-9]>' AND trim(typed, '<@!&>') NOT GLOB '*[^0-9]*';
INSERT OR IGNORE INTO blocked_members SELECT guild, id, is_role FROM mentions;
DELETE FROM blocked_phrases WHERE spelling IN (SELECT spelling FROM mentions);
UPDATE lexicon SET uses = uses - (SELECT count(*) FROM mentions WHERE spelling = lexicon.id)
WHERE id IN (SELECT spelling FROM mentions);
UPDATE spellings SET text = zeroblob(length(text))
WHERE id IN (SELECT spelling FROM mentions JOIN lexicon ON lexicon.id = spelling WHERE uses = 0);
DELETE FROM lexicon WHERE id IN (SELECT spelling FROM mentions) AND uses = 0;

DROP TABLE rules;

-- Reads become jobs. Rechecks are left out, as the next start rechecks everything.

CREATE TABLE jobs (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    kind      TEXT NOT NULL,
    channel   INTEGER NOT NULL,
    guild     INTEGER NOT NULL,
    parent    INTEGER NOT NULL,
    thread    INTEGER NOT NULL,
    seed      INTEGER NOT NULL,
    before    INTEGER,
    after     INTEGER NOT NULL,
    remaining INTEGER
);
CREATE INDEX jobs_by_kind ON jobs (kind, before);
CREATE INDEX jobs_by_channel ON jobs (channel);
CREATE INDEX jobs_by_seed ON jobs (seed) WHERE seed != 0;
INSERT INTO jobs (kind, channel, guild, parent, thread, seed, before, after, remaining)
SELECT column1, channel, guild, parent, thread, seed, nullif(before, 0x7fffffffffffffff), after,
       iif(remaining > 1e18, NULL, remaining)
FROM reads JOIN (VALUES ('seed history'), ('seed threads'), ('find commands'), ('catch up'))
ON CASE column1
    WHEN 'seed history' THEN seed != 0
    WHEN 'seed threads' THEN seed != 0 AND threads
    ELSE seed = 0 AND learns
END;
DROP TABLE reads;

ALTER TABLE seeds ADD COLUMN erased INTEGER NOT NULL DEFAULT 0;
ALTER TABLE seeds ADD COLUMN source TEXT NOT NULL DEFAULT 'history';
ALTER TABLE seeds ADD COLUMN process TEXT;

CREATE TABLE seen_commands (message INTEGER PRIMARY KEY, guild INTEGER NOT NULL);
CREATE TABLE last_sentences (
    channel INTEGER PRIMARY KEY,
    guild   INTEGER NOT NULL,
    message INTEGER NOT NULL
);

INSERT INTO notes VALUES ('database id', hex(randomblob(16)));
