-- Migrates format 2 to format 3. schema.sql documents the resulting schema.

-- Renames change only the schema, not rows. `migrate.begin_renames` parses these statements.
ALTER TABLE models RENAME COLUMN channel TO channel_id;
ALTER TABLE models RENAME COLUMN guild TO guild_id;
ALTER TABLE models RENAME COLUMN parent TO parent_id;
ALTER TABLE segments RENAME COLUMN model TO model_id;
ALTER TABLE segments RENAME COLUMN used TO allocated_row_count;
ALTER TABLE segments RENAME COLUMN tokens TO token_count;
ALTER TABLE segments RENAME COLUMN messages TO message_count;
ALTER TABLE messages RENAME COLUMN ref TO document_id;
ALTER TABLE messages RENAME COLUMN model TO model_id;
ALTER TABLE messages RENAME COLUMN key TO message_key;
ALTER TABLE messages RENAME COLUMN author TO author_id;
ALTER TABLE messages RENAME COLUMN thread TO thread_id;
ALTER TABLE messages RENAME COLUMN seed TO import_id;
ALTER TABLE messages RENAME COLUMN imported TO is_imported;
ALTER TABLE messages RENAME COLUMN edited TO edited_at_ms;
ALTER TABLE messages RENAME COLUMN words TO word_ids;
ALTER TABLE messages RENAME COLUMN spellings TO surface_form_ids;
ALTER TABLE messages RENAME COLUMN speaker TO speaker_hash;
ALTER TABLE transitions RENAME COLUMN segment TO segment_id;
ALTER TABLE transitions RENAME COLUMN word TO word_id;
ALTER TABLE transitions RENAME COLUMN next TO next_word_id;
ALTER TABLE words RENAME TO word_counts;
ALTER TABLE word_counts RENAME COLUMN model TO model_id;
ALTER TABLE word_counts RENAME COLUMN word TO word_id;
ALTER TABLE lexicon RENAME COLUMN uses TO reference_count;
ALTER TABLE spellings RENAME TO token_texts;
ALTER TABLE pending_deletes RENAME COLUMN model TO model_id;
ALTER TABLE pending_deletes RENAME COLUMN ref TO document_id;
ALTER TABLE tombstones RENAME COLUMN key TO message_key;
ALTER TABLE tombstones RENAME COLUMN edited TO edited_at_ms;
ALTER TABLE tombstones RENAME COLUMN at TO updated_at;
ALTER TABLE opt_outs RENAME COLUMN member TO member_id;
ALTER TABLE opt_outs RENAME COLUMN since TO opted_out_at;
ALTER TABLE opt_outs RENAME COLUMN until TO opted_in_at;
ALTER TABLE mimics RENAME TO imitation_consents;
ALTER TABLE imitation_consents RENAME COLUMN member TO member_id;
ALTER TABLE blocked_phrases RENAME COLUMN guild TO guild_id;
ALTER TABLE blocked_phrases RENAME COLUMN spelling TO token_text_id;
ALTER TABLE blocked_members RENAME COLUMN guild TO guild_id;
ALTER TABLE forgets RENAME TO exclusion_rules;
ALTER TABLE exclusion_rules RENAME COLUMN guild TO guild_id;
ALTER TABLE exclusion_rules RENAME COLUMN channel TO channel_id;
ALTER TABLE exclusion_rules RENAME COLUMN author TO author_id;
ALTER TABLE exclusion_rules RENAME COLUMN key TO message_key;
ALTER TABLE exclusion_rules RENAME COLUMN hash TO phrase_hash;
ALTER TABLE exclusion_rules RENAME COLUMN length TO term_count;
ALTER TABLE settings RENAME COLUMN guild TO guild_id;
ALTER TABLE settings RENAME COLUMN channel TO channel_id;
ALTER TABLE settings RENAME COLUMN at TO updated_at;
ALTER TABLE guilds RENAME COLUMN bot TO bot_id;
ALTER TABLE guilds RENAME COLUMN last_seen TO last_seen_id;
ALTER TABLE jobs RENAME COLUMN channel TO channel_id;
ALTER TABLE jobs RENAME COLUMN guild TO guild_id;
ALTER TABLE jobs RENAME COLUMN parent TO parent_id;
ALTER TABLE jobs RENAME COLUMN thread TO thread_id;
ALTER TABLE jobs RENAME COLUMN seed TO import_id;
ALTER TABLE jobs RENAME COLUMN before TO before_id;
ALTER TABLE jobs RENAME COLUMN after TO after_id;
ALTER TABLE jobs RENAME COLUMN remaining TO remaining_count;
ALTER TABLE seeds RENAME TO imports;
ALTER TABLE imports RENAME COLUMN guild TO guild_id;
ALTER TABLE imports RENAME COLUMN channel TO channel_id;
ALTER TABLE imports RENAME COLUMN message TO message_id;
ALTER TABLE imports RENAME COLUMN total TO total_count;
ALTER TABLE imports RENAME COLUMN unreadable TO unreadable_count;
ALTER TABLE imports RENAME COLUMN stopped TO is_stopped;
ALTER TABLE imports RENAME COLUMN tally TO outcome_counts;
ALTER TABLE imports RENAME COLUMN erased TO erased_count;
ALTER TABLE imports RENAME COLUMN source TO source_description;
ALTER TABLE imports RENAME COLUMN process TO owner_process_id;
ALTER TABLE seen_commands RENAME COLUMN message TO message_id;
ALTER TABLE seen_commands RENAME COLUMN guild TO guild_id;
ALTER TABLE notes RENAME TO metadata;
DROP INDEX jobs_by_seed;
CREATE INDEX jobs_by_import ON jobs (import_id) WHERE import_id != 0;

ALTER TABLE messages ADD COLUMN quota_units INTEGER NOT NULL DEFAULT 1;
UPDATE messages SET quota_units = (length(word_ids) + 199) / 200 WHERE length(word_ids) > 200;
ALTER TABLE segments ADD COLUMN quota_units INTEGER NOT NULL DEFAULT 0;
UPDATE segments SET quota_units = (
    SELECT coalesce(sum(messages.quota_units), 0) FROM messages
    WHERE document_id BETWEEN segments.id << 16 AND (segments.id << 16) + 65535
);

ALTER TABLE tombstones ADD COLUMN guild_id INTEGER NOT NULL DEFAULT 0;
CREATE INDEX tombstones_by_guild ON tombstones (guild_id, updated_at);

CREATE TABLE reverted_imports (
    channel_id INTEGER NOT NULL,
    import_id  INTEGER NOT NULL,
    guild_id   INTEGER NOT NULL,
    PRIMARY KEY (channel_id, import_id)
) WITHOUT ROWID;

-- Format 2 stored only the message id of the last sentence in each channel.
CREATE TABLE posted_sentences (
    message_id   INTEGER PRIMARY KEY,
    guild_id     INTEGER NOT NULL,
    channel_id   INTEGER NOT NULL,
    requester_id INTEGER NOT NULL,
    sources      TEXT NOT NULL
);
CREATE INDEX posted_sentences_by_channel ON posted_sentences (channel_id);
INSERT OR IGNORE INTO posted_sentences SELECT message, guild, channel, 0, '[]' FROM last_sentences;
DROP TABLE last_sentences;

-- The id of the @everyone role equals the guild id. Format 2 accepted a block of that role.
DELETE FROM blocked_members WHERE id = guild_id;

CREATE INDEX jobs_by_guild ON jobs (guild_id, kind);
INSERT INTO jobs (kind, channel_id, guild_id, parent_id, thread_id, import_id, after_id)
SELECT column1, channel_id, guild_id, parent_id, 0, 0, 0
FROM models JOIN (VALUES ('match import'), ('match import threads'))
WHERE channel_id NOT NULL AND guild_id AND (NOT parent_id OR column1 = 'match import')
    AND EXISTS (
        SELECT 1 FROM messages WHERE model_id = models.id AND sign(message_key) = 1 AND is_imported
    );
