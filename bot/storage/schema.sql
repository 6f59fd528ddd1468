-- The current schema. It initializes a new database; migrations/ converts older formats to it.
-- Times are Discord ids (snowflakes) unless noted. An id of 0 means "none".
-- Primary key columns come first; otherwise SQLite 3.40's integrity check reports false corruption.

---- Messages and their index

-- A model holds the messages of one channel. A reset detaches the model from its channel, and its
-- messages are then deleted in batches.
CREATE TABLE models (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    channel_id  INTEGER UNIQUE,            -- NULL if detached
    guild_id    INTEGER NOT NULL,          -- 0 until the channel's guild is known
    parent_id   INTEGER NOT NULL,          -- the parent channel of a private thread
    reset_at    INTEGER NOT NULL DEFAULT 0,
    learn_after INTEGER NOT NULL DEFAULT 0 -- only an import can add older messages
);
CREATE INDEX models_by_guild ON models (guild_id);

-- A model is partitioned into segments of at most 65,536 messages. Inserts go to the newest
-- segment, so a write touches a few megabytes of the file regardless of the model's size.
CREATE TABLE segments (
    id                  INTEGER PRIMARY KEY AUTOINCREMENT,
    model_id            INTEGER NOT NULL,
    allocated_row_count INTEGER NOT NULL DEFAULT 0, -- row numbers are never reused
    token_count         INTEGER NOT NULL DEFAULT 0, -- includes deleted messages
    message_count       INTEGER NOT NULL DEFAULT 0, -- excludes deleted messages
    quota_units         INTEGER NOT NULL DEFAULT 0  -- the sum of `messages.quota_units`
);
CREATE INDEX segments_by_model ON segments (model_id);

-- The source of truth: all counts and posting lists are derived from this table.
CREATE TABLE messages (
    document_id      INTEGER PRIMARY KEY, -- segment id << 16 | row number
    model_id         INTEGER NOT NULL,
    message_key      INTEGER NOT NULL,    -- the Discord id, or a negative hash if a file has no id
    author_id        INTEGER NOT NULL,
    thread_id        INTEGER NOT NULL,    -- the public thread that contains the message
    import_id        INTEGER NOT NULL,    -- the file or history import that added the message
    is_imported      INTEGER NOT NULL,    -- 1 if read from a file, whose ids are untrusted
    edited_at_ms     INTEGER NOT NULL,    -- Unix time in milliseconds
    word_ids         BLOB NOT NULL,       -- 32-bit lexicon ids; 0 delimits each sentence
    surface_form_ids BLOB NOT NULL,       -- the same tokens before normalization
    speaker_hash     INTEGER NOT NULL DEFAULT 0, -- 15-bit checksum of the speaker in a file
    quota_units      INTEGER NOT NULL DEFAULT 1  -- the message's size; see quota.py
);
-- Queries must repeat the `sign` conditions. With `message_key > 0`, SQLite would scan that range
-- instead of seeking.
CREATE UNIQUE INDEX messages_by_id ON messages (model_id, message_key) WHERE sign(message_key) = 1;
-- Hashes arrive in random order. Buckets of eight segments limit a write to a few index pages.
CREATE INDEX messages_by_hash ON messages (model_id, document_id >> 19, message_key)
WHERE sign(message_key) = -1;
CREATE INDEX messages_by_author ON messages (author_id, model_id, is_imported) WHERE author_id != 0;
CREATE INDEX messages_by_thread ON messages (model_id, thread_id) WHERE thread_id != 0;

-- The frequency and the posting list of each bigram, per segment.
CREATE TABLE transitions (
    segment_id   INTEGER NOT NULL,
    word_id      INTEGER NOT NULL,
    next_word_id INTEGER NOT NULL,
    count        INTEGER NOT NULL,
    positions    BLOB NOT NULL, -- posting list of `count` 32-bit values: row number << 16 | offset
    PRIMARY KEY (segment_id, word_id, next_word_id)
) WITHOUT ROWID;

-- Unigram frequencies: the sum of each word's transition counts. Word id 0 counts sentences.
CREATE TABLE word_counts (
    model_id INTEGER NOT NULL,
    word_id  INTEGER NOT NULL,
    count    INTEGER NOT NULL,
    PRIMARY KEY (model_id, word_id)
) WITHOUT ROWID;

-- Maps the hash of a word, surface form or blocked phrase to its id in `token_texts`.
CREATE TABLE lexicon (
    id              INTEGER PRIMARY KEY,
    hash            INTEGER NOT NULL UNIQUE,
    reference_count INTEGER NOT NULL
);

-- The only table with user-written text. SQLite leaves stale copies when it moves rows between
-- pages, so this table has no index, is append-only, and is erased by zeroing `text` in place.
CREATE TABLE token_texts (
    id   INTEGER PRIMARY KEY,
    text BLOB NOT NULL
);

---- Erasures, rules and settings

-- Messages whose erasure is acknowledged and whose rows are not yet deleted.
CREATE TABLE pending_deletes (
    model_id    INTEGER NOT NULL,
    document_id INTEGER NOT NULL,
    PRIMARY KEY (model_id, document_id)
) WITHOUT ROWID;

-- Deletes and edits. They prevent a stale history read or an import from adding an older version.
CREATE TABLE tombstones (
    message_key  INTEGER PRIMARY KEY,
    edited_at_ms INTEGER NOT NULL,          -- older versions are rejected; 2^63 - 1 for a delete
    updated_at   INTEGER NOT NULL,
    guild_id     INTEGER NOT NULL DEFAULT 0 -- set if a stored message was erased; 0 expires
);
CREATE INDEX tombstones_by_guild ON tombstones (guild_id, updated_at);

-- The imports that the `unseed` command reverted. A restore reverts them again.
CREATE TABLE reverted_imports (
    channel_id INTEGER NOT NULL,
    import_id  INTEGER NOT NULL,
    guild_id   INTEGER NOT NULL,
    PRIMARY KEY (channel_id, import_id)
) WITHOUT ROWID;

CREATE TABLE opt_outs (
    member_id    INTEGER PRIMARY KEY,
    opted_out_at INTEGER NOT NULL,
    opted_in_at  INTEGER -- NULL while opted out; earlier messages remain excluded
);

-- The members who consent to imitation at another member's request.
CREATE TABLE imitation_consents (member_id INTEGER PRIMARY KEY);

CREATE TABLE blocked_phrases (
    guild_id      INTEGER NOT NULL,
    token_text_id INTEGER NOT NULL, -- the phrase before normalization
    PRIMARY KEY (guild_id, token_text_id)
) WITHOUT ROWID;

CREATE TABLE blocked_members (
    guild_id INTEGER NOT NULL,
    id       INTEGER NOT NULL, -- a member id, or a role id that blocks all members of the role
    is_role  INTEGER NOT NULL,
    PRIMARY KEY (guild_id, id)
) WITHOUT ROWID;

-- An exclusion rule prevents imports from adding again what the `forget` command erased. Each rule
-- matches an author, a phrase or one message key.
CREATE TABLE exclusion_rules (
    guild_id    INTEGER NOT NULL,
    channel_id  INTEGER NOT NULL, -- 0 for the whole guild
    author_id   INTEGER NOT NULL,
    message_key INTEGER NOT NULL,
    phrase_hash BLOB NOT NULL,
    term_count  INTEGER NOT NULL, -- the length of the phrase
    salt        BLOB NOT NULL,    -- the salt of `phrase_hash`
    until       INTEGER NOT NULL, -- the rule does not apply to later messages
    PRIMARY KEY (guild_id, channel_id, author_id, message_key, phrase_hash)
) WITHOUT ROWID;

CREATE TABLE settings (
    guild_id   INTEGER NOT NULL, -- -1 for the operator's default
    channel_id INTEGER NOT NULL, -- 0 for the guild's default
    name       TEXT NOT NULL,
    value      TEXT NOT NULL,    -- JSON
    updated_at INTEGER NOT NULL,
    PRIMARY KEY (guild_id, channel_id, name)
) WITHOUT ROWID;

---- Synchronization with Discord

CREATE TABLE guilds (
    id           INTEGER PRIMARY KEY,
    bot_id       INTEGER NOT NULL,           -- the bot account that joined the guild
    last_seen_id INTEGER NOT NULL,           -- the newest processed message
    gap_after    INTEGER,                    -- events after this time may have been missed
    learn_after  INTEGER NOT NULL DEFAULT 0, -- a lower bound on each model's `learn_after`
    left_at      INTEGER
);

-- The persistent job queue. A job covers one channel or thread; jobs.py defines the kinds.
CREATE TABLE jobs (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    kind            TEXT NOT NULL,
    channel_id      INTEGER NOT NULL,
    guild_id        INTEGER NOT NULL,
    parent_id       INTEGER NOT NULL,
    thread_id       INTEGER NOT NULL,
    import_id       INTEGER NOT NULL,
    before_id       INTEGER,          -- descending cursor; NULL starts at the newest message
    after_id        INTEGER NOT NULL, -- lower bound of the message ids to read
    remaining_count INTEGER           -- maximum number of messages still to read; NULL for no limit
);
CREATE INDEX jobs_by_kind ON jobs (kind, before_id);
CREATE INDEX jobs_by_guild ON jobs (guild_id, kind);
CREATE INDEX jobs_by_channel ON jobs (channel_id);
CREATE INDEX jobs_by_import ON jobs (import_id) WHERE import_id != 0;

-- Running imports and their progress.
CREATE TABLE imports (
    id                 INTEGER PRIMARY KEY,             -- the start time
    guild_id           INTEGER NOT NULL,
    channel_id         INTEGER NOT NULL,                -- the channel of the command
    message_id         INTEGER NOT NULL,                -- the progress message in that channel
    total_count        INTEGER,                         -- messages to read; NULL if unknown
    unreadable_count   INTEGER NOT NULL DEFAULT 0,      -- inaccessible channels and threads
    is_stopped         INTEGER NOT NULL DEFAULT 0,
    outcome_counts     TEXT NOT NULL DEFAULT '{}',      -- JSON: message count by ingestion outcome
    erased_count       INTEGER NOT NULL DEFAULT 0,      -- stored messages missing from Discord
    source_description TEXT NOT NULL DEFAULT 'history', -- or the formats of the files
    owner_process_id   TEXT                             -- NULL if the import survives a restart
);

-- Recently received commands, which must not be replayed after a gap.
CREATE TABLE seen_commands (
    message_id INTEGER PRIMARY KEY,
    guild_id   INTEGER NOT NULL
);

-- The provenance of the sentences posted in the last 30 days, for the `why` command.
CREATE TABLE posted_sentences (
    message_id   INTEGER PRIMARY KEY,
    guild_id     INTEGER NOT NULL,
    channel_id   INTEGER NOT NULL, -- or the thread id
    requester_id INTEGER NOT NULL, -- 0 for an unsolicited reply
    sources      TEXT NOT NULL     -- JSON: [channel id of the model, message key] for each source
);
CREATE INDEX posted_sentences_by_channel ON posted_sentences (channel_id);

-- Key-value pairs that describe the database and the application's state.
CREATE TABLE metadata (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO metadata VALUES ('database id', hex(randomblob(16)));
