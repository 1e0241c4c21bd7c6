-- Sets up or upgrades the tables and routines of format version 1, in the schema of the
-- search path that has the tables, or else in its first. Run it as one transaction.

DO $$
DECLARE
    home CONSTANT text := (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = to_regclass('interlock_schema'));
BEGIN
    IF home IS NOT NULL THEN
        PERFORM set_config('search_path', home, true);
        LOCK TABLE interlock_schema IN SHARE ROW EXCLUSIVE MODE;
        RETURN;
    END IF;

    CREATE TABLE interlock_schema (version integer PRIMARY KEY);

    -- A lease. Claims from before its epoch are refused.
    CREATE TABLE interlock_sessions (
        id         text COLLATE "C" PRIMARY KEY,
        expires_at timestamptz NOT NULL,
        epoch      bigint NOT NULL DEFAULT 0
    );
    CREATE INDEX ON interlock_sessions (expires_at);

    -- The last token of all topics whose first byte is id.
    -- A full page would be pruned at every update.
    CREATE TABLE interlock_stripes (id integer PRIMARY KEY, token bigint NOT NULL) WITH (fillfactor = 10);

    CREATE TABLE interlock_entries (
        topic    bytea NOT NULL,
        id       text COLLATE "C" NOT NULL,
        token    bigint NOT NULL,
        revision bigint NOT NULL DEFAULT 0,
        session  text COLLATE "C" NOT NULL REFERENCES interlock_sessions ON DELETE CASCADE,
        name     bytea NOT NULL,
        data     bytea NOT NULL,
        PRIMARY KEY (topic, id)
    );
    CREATE INDEX ON interlock_entries (session);

    CREATE TABLE interlock_records (
        topic bytea PRIMARY KEY,
        space text NOT NULL,
        name  bytea NOT NULL,
        stamp text COLLATE "C" NOT NULL,
        data  bytea NOT NULL
    );
END $$;

-- Only stripe 0 uses these. They are no table of their own, which would need new grants.
ALTER TABLE interlock_stripes
    ADD COLUMN IF NOT EXISTS server    text,   -- that last served the locks
    ADD COLUMN IF NOT EXISTS lapsed_at bigint, -- when it may last have forgotten a grant
    ADD COLUMN IF NOT EXISTS cause     text,
    ADD COLUMN IF NOT EXISTS grace     bigint, -- how long no grant is safe after that
    ADD COLUMN IF NOT EXISTS secret    text;   -- signs the news of removals

-- Every token is positive. The condition keeps this index from plans that look for one ID.
DO $$
BEGIN
    IF to_regclass('interlock_entries_order') IS NULL THEN -- IF NOT EXISTS would lock the table, and could deadlock with a release
        CREATE INDEX interlock_entries_order ON interlock_entries (topic, token) WHERE token > 0;
    END IF;
END $$;

INSERT INTO interlock_schema SELECT 1 WHERE NOT EXISTS (SELECT FROM interlock_schema);
INSERT INTO interlock_stripes SELECT generate_series(0, 255), 0 ON CONFLICT DO NOTHING;

-- Times and durations are microseconds.
CREATE OR REPLACE FUNCTION interlock_now() RETURNS bigint LANGUAGE sql
AS 'SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint';

-- Tells listeners of every change, made by hand or not. The IDs that one
-- statement removed go in parts that fit a payload; the last part says so.
-- Anyone may NOTIFY, so each part ends with the time and a signature. Each entry
-- also has a channel of its own, for those who need no other news of its queue.
CREATE OR REPLACE FUNCTION interlock_notify() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    channel CONSTANT text := 'interlock_%s_' || replace(TG_TABLE_SCHEMA, '%', '%%');
    gone record;
    changed bytea;
    ids text;
    news text;
    tag text;
    sent text; -- an assignment costs less than PERFORM
BEGIN
    IF TG_LEVEL = 'STATEMENT' THEN
        FOR gone IN
            SELECT topic, id, (SELECT secret FROM interlock_stripes WHERE id = 0)
            FROM (SELECT topic, id FROM removed UNION ALL SELECT NULL, NULL) ended ORDER BY topic
        LOOP
            IF ids IS NOT NULL AND (gone.topic IS DISTINCT FROM changed OR octet_length(ids) > 6000) THEN
                news := concat_ws(' ', CASE WHEN gone.topic = changed THEN 'removing' ELSE 'removed' END, encode(changed, 'hex'), ids,
                    '@' || interlock_now());
                sent := pg_notify(format(channel, get_byte(changed, 0))::name,
                    concat(news, '#', encode(sha256(convert_to(news || gone.secret, 'UTF8')), 'hex')));
                ids := NULL;
            END IF;
            EXIT WHEN gone.topic IS NULL;
            changed := gone.topic;
            ids := concat_ws(' ', ids, gone.id);
            tag := left(encode(sha256(changed || convert_to(gone.id, 'UTF8')), 'hex'), 16);
            sent := pg_notify(format(channel, tag)::name, 'gone ' || tag);
        END LOOP;
    ELSIF TG_TABLE_NAME = 'interlock_entries' AND TG_OP = 'UPDATE' THEN
        sent := pg_notify(format(channel, get_byte(OLD.topic, 0))::name,
            concat_ws(' ', 'rewritten', encode(OLD.topic, 'hex'), OLD.id));
    ELSE
        changed := coalesce(NEW.topic, OLD.topic);
        sent := pg_notify(format(channel, get_byte(changed, 0))::name, 'changed ' || encode(changed, 'hex'));
    END IF;
    RETURN NULL;
END $$;

DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'interlock_entries'::regclass AND tgname = 'interlock_removed') THEN
        RETURN;
    END IF;
    CREATE TRIGGER interlock_removed AFTER DELETE ON interlock_entries
        REFERENCING OLD TABLE AS removed FOR EACH STATEMENT EXECUTE FUNCTION interlock_notify();
    CREATE TRIGGER interlock_changed AFTER INSERT OR UPDATE ON interlock_entries
        FOR EACH ROW EXECUTE FUNCTION interlock_notify();
    CREATE TRIGGER interlock_changed AFTER INSERT OR UPDATE OR DELETE ON interlock_records
        FOR EACH ROW EXECUTE FUNCTION interlock_notify();
END $$;

-- Starts and stops listening to the channels of stripes and entries.
CREATE OR REPLACE PROCEDURE interlock_tune(p_start text[], p_stop text[]) LANGUAGE plpgsql AS $$
DECLARE
    home CONSTANT text := (SELECT nspname FROM pg_namespace n JOIN pg_class c ON c.relnamespace = n.oid
                           WHERE c.reltype = pg_typeof(NULL::interlock_entries));
    tag text;
BEGIN
    FOREACH tag IN ARRAY coalesce(p_start, '{}') LOOP
        EXECUTE format('LISTEN %I', format('interlock_%s_%s', tag, home)::name);
    END LOOP;
    FOREACH tag IN ARRAY coalesce(p_stop, '{}') LOOP
        EXECUTE format('UNLISTEN %I', format('interlock_%s_%s', tag, home)::name);
    END LOOP;
END $$;

-- Sets a transaction up, and says whether the connection's defaults will do for the rest.
-- Plans are made once, so none may count on a table that is small now staying small.
-- A bitmap scan would leave the dead entries of an index for the next scan to pass again.
CREATE OR REPLACE FUNCTION interlock_ready() RETURNS boolean LANGUAGE sql AS $$
    SELECT num_nulls(set_config('lock_timeout', '5s', true), set_config('plan_cache_mode', 'force_generic_plan', true),
            set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)) = 0
        AND current_setting('transaction_read_only') = 'off' AND current_setting('transaction_isolation') = 'read committed'
        AND current_setting('synchronous_commit') <> 'off'
$$;

-- Makes the transaction independent of the connection's defaults.
CREATE OR REPLACE PROCEDURE interlock_begin() LANGUAGE plpgsql AS $$
BEGIN
    IF interlock_ready() THEN RETURN; END IF;
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'the server is read-only';
    END IF;
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        PERFORM interlock_ready();
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
END $$;

-- Commits, and fails if statement_timeout may have ended the wait for a synchronous
-- standby, of which the server only warns. Its timer starts before the statement does.
CREATE OR REPLACE PROCEDURE interlock_commit() LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    IF current_setting('synchronous_standby_names') <> '' AND current_setting('statement_timeout') <> '0'
        AND clock_timestamp() - statement_timestamp() > current_setting('statement_timeout')::interval / 2 THEN
        RAISE query_canceled USING MESSAGE = 'the synchronous standby may not have the commit';
    END IF;
END $$;

-- A promotion starts a new timeline, and a restored dump has new tables.
-- Some hosted servers have no timeline to show.
CREATE OR REPLACE FUNCTION interlock_timeline() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN left(pg_walfile_name(pg_current_wal_lsn()), 8);
EXCEPTION WHEN feature_not_supported OR object_not_in_prerequisite_state OR insufficient_privilege THEN
    RETURN '00000001';
END $$;

-- Records a lapse if another server has taken over, or a client has seen the clock step, and
-- then gives every session time to renew. An ID that ends with a number tells its TTL.
-- It begins a transaction, after one of its own if it wrote.
CREATE OR REPLACE PROCEDURE interlock_survey(p_stepped boolean) LANGUAGE plpgsql AS $$
DECLARE
    timeline text;
    here text;
    seen text;
    why text;
BEGIN
    CALL interlock_begin();
    timeline := interlock_timeline();
    SELECT server, timeline || '.' || tableoid INTO seen, here FROM interlock_stripes WHERE id = 0;
    IF seen = here AND NOT p_stepped THEN RETURN; END IF;
    IF NOT FOUND THEN -- someone emptied the table
        INSERT INTO interlock_stripes SELECT generate_series(0, 255), 0 ON CONFLICT DO NOTHING;
    END IF;
    SELECT server, timeline || '.' || tableoid INTO seen, here FROM interlock_stripes WHERE id = 0 FOR UPDATE;
    why := CASE WHEN p_stepped THEN 'clock'
                WHEN seen <> here OR seen IS NULL AND timeline <> '00000001' AND pg_last_wal_replay_lsn() IS NOT NULL THEN 'failover' END;
    UPDATE interlock_stripes SET server = here WHERE id = 0;
    IF why IS NOT NULL THEN
        WITH known AS (
            SELECT id, coalesce(substring(id FROM '-([0-9]+)$')::bigint, 15000000) AS ttl FROM interlock_sessions ORDER BY id FOR UPDATE),
        extended AS (
            UPDATE interlock_sessions s SET expires_at = greatest(expires_at, clock_timestamp() + ttl * interval '1 microsecond')
            FROM known WHERE s.id = known.id)
        UPDATE interlock_stripes SET lapsed_at = interlock_now(), cause = why,
            grace = greatest(15000000, (SELECT max(ttl) FROM known), least(grace, lapsed_at + grace - interlock_now()))
        WHERE id = 0;
    END IF;
    COMMIT;
    CALL interlock_begin();
END $$;

-- Removes expired sessions, in a transaction of their own, and begins another.
CREATE OR REPLACE PROCEDURE interlock_sweep() LANGUAGE plpgsql AS $$
DECLARE
    cutoff CONSTANT timestamptz := clock_timestamp();
BEGIN
    CALL interlock_survey(false);
    IF EXISTS (SELECT FROM interlock_sessions WHERE expires_at <= cutoff) THEN
        DELETE FROM interlock_sessions WHERE id IN (
            SELECT id FROM interlock_sessions WHERE expires_at <= cutoff ORDER BY id FOR UPDATE);
        COMMIT;
        CALL interlock_begin();
    END IF;
END $$;

-- The procedures below commit before they answer. A negative outcome is a refusal:
-- -1 the session is over, -2 the entry is gone, -3 the stamp or data differs, -4 the
-- claim is from before the session's epoch, -5 the caller knows nothing of a recent lapse.

CREATE OR REPLACE PROCEDURE interlock_version(INOUT outcome bigint DEFAULT 0) LANGUAGE plpgsql AS $$
BEGIN
    SELECT coalesce(max(version), 0) INTO outcome FROM interlock_schema;
END $$;

CREATE OR REPLACE PROCEDURE interlock_open(p_session text, p_ttl bigint, INOUT outcome bigint DEFAULT 0) LANGUAGE plpgsql AS $$
BEGIN
    CALL interlock_sweep();
    INSERT INTO interlock_sessions (id, expires_at) VALUES (p_session, clock_timestamp() + p_ttl * interval '1 microsecond');
    CALL interlock_commit();
END $$;

CREATE OR REPLACE PROCEDURE interlock_renew(p_session text, p_ttl bigint, INOUT outcome bigint DEFAULT 0) LANGUAGE plpgsql AS $$
BEGIN
    CALL interlock_begin();
    UPDATE interlock_sessions SET expires_at = greatest(expires_at, clock_timestamp() + p_ttl * interval '1 microsecond')
    WHERE id = p_session AND expires_at > clock_timestamp();
    IF NOT FOUND THEN outcome := -1; END IF;
    CALL interlock_commit();
END $$;

-- Opens or renews a session. The first session's ID, which is random, seeds the secret.
CREATE OR REPLACE PROCEDURE interlock_beat(p_session text, p_ttl bigint, p_open boolean, p_stepped boolean,
    INOUT outcome bigint DEFAULT 0) LANGUAGE plpgsql AS $$
BEGIN
    CALL interlock_survey(p_stepped);
    UPDATE interlock_stripes SET secret = md5(p_session) WHERE id = 0 AND secret IS NULL;
    UPDATE interlock_stripes SET lapsed_at = interlock_now() WHERE id = 0 AND lapsed_at > interlock_now(); -- the clock went back
    COMMIT;
    IF p_open THEN
        CALL interlock_open(p_session, p_ttl, outcome);
    ELSE
        CALL interlock_renew(p_session, p_ttl, outcome);
    END IF;
END $$;

-- Waits for the session's claims that are under way, and shuts out older ones.
CREATE OR REPLACE PROCEDURE interlock_fence(p_session text, p_epoch bigint, INOUT outcome bigint DEFAULT 0) LANGUAGE plpgsql AS $$
BEGIN
    CALL interlock_begin();
    PERFORM FROM interlock_sessions WHERE id = p_session FOR UPDATE;
    UPDATE interlock_sessions SET epoch = p_epoch WHERE id = p_session AND epoch < p_epoch;
    CALL interlock_commit();
END $$;

CREATE OR REPLACE PROCEDURE interlock_end(p_session text, INOUT outcome bigint DEFAULT 0) LANGUAGE plpgsql AS $$
BEGIN
    CALL interlock_begin();
    DELETE FROM interlock_sessions WHERE id = p_session;
    CALL interlock_commit();
END $$;

-- The outcome is how soon the next session could expire, up to p_limit.
CREATE OR REPLACE PROCEDURE interlock_reap(p_limit bigint, INOUT outcome bigint DEFAULT 0) LANGUAGE plpgsql AS $$
BEGIN
    CALL interlock_sweep();
    SELECT greatest(0, least(p_limit, ceil(extract(epoch FROM min(expires_at) - clock_timestamp()) * 1000000)))
    INTO outcome FROM interlock_sessions;
    COMMIT;
END $$;

-- The next two run for every lock, where each statement, CALL or default argument shows in the rate.

-- Makes entries, all or none. Their stripes, which should come in order, stay locked until the commit, so
-- token order is commit order. p_lapse is the time of the last lapse that the caller knows of, and so waits
-- out by itself. If the session's row is gone, the foreign key may fail instead of the outcome being -1.
--
-- drawn has the tokens, and alone says which entries found their queue empty. For each of the others, up to
-- p_limits entries with a token above p_afters are listed, with the claim's place, from 0, in claims.
CREATE OR REPLACE PROCEDURE interlock_claim_all(p_session text, p_epoch bigint, p_lapse bigint,
    p_topics bytea[], p_ids text[], p_names bytea[], p_data bytea[], p_afters bigint[], p_limits bigint[],
    INOUT outcome bigint, INOUT moment bigint, INOUT drawn bigint[], INOUT alone boolean[],
    INOUT claims integer[], INOUT ids text[], INOUT tokens bigint[], INOUT revisions bigint[], INOUT contents bytea[])
LANGUAGE plpgsql AS $$
DECLARE
    own bigint;
    first boolean;
    tidy boolean;
    swept boolean;
BEGIN
    IF NOT interlock_ready() THEN CALL interlock_begin(); END IF;
    LOOP -- a sweep is rarely due, so it comes only after an attempt has shown that
        FOR i IN 1 .. cardinality(p_ids) LOOP
            UPDATE interlock_stripes SET token = greatest(token + 1, interlock_now()) WHERE id = get_byte(p_topics[i], 0) RETURNING token INTO own;
            drawn[i] := own;
        END LOOP;
        tidy := array_position(drawn, NULL) IS NULL;
        IF tidy OR swept THEN
            FOR i IN 1 .. cardinality(p_ids) LOOP
                INSERT INTO interlock_entries (topic, id, token, session, name, data)
                VALUES (p_topics[i], p_ids[i], drawn[i], p_session, p_names[i], p_data[i]) ON CONFLICT DO NOTHING
                RETURNING NOT EXISTS (SELECT FROM interlock_entries WHERE topic = p_topics[i]) INTO first;
                IF NOT FOUND THEN
                    drawn[i] := coalesce((SELECT token FROM interlock_entries WHERE topic = p_topics[i] AND id = p_ids[i]), drawn[i]);
                END IF;
                alone[i] := first IS TRUE;
            END LOOP;
            -- The foreign key has locked the session's row, so this sees any fence that will not wait for the commit.
            moment := interlock_now();
            SELECT server = interlock_timeline() || '.' || tableoid AND NOT EXISTS (SELECT FROM interlock_sessions WHERE expires_at <= now()),
                (SELECT CASE WHEN p_epoch < epoch THEN -4 WHEN lapsed_at <> p_lapse AND lapsed_at + grace > moment THEN -5 ELSE 0 END
                 FROM interlock_sessions WHERE id = p_session AND expires_at > clock_timestamp())
            INTO tidy, outcome FROM interlock_stripes WHERE id = 0;
            EXIT WHEN tidy OR swept;
        END IF;
        ROLLBACK;
        CALL interlock_sweep();
        swept := true;
        outcome := -1;
        EXIT WHEN NOT EXISTS (SELECT FROM interlock_sessions WHERE id = p_session);
    END LOOP;
    IF outcome IS DISTINCT FROM 0 THEN
        outcome := coalesce(outcome, -1);
        ROLLBACK;
        RETURN;
    END IF;
    IF current_setting('synchronous_standby_names') = '' THEN COMMIT; ELSE CALL interlock_commit(); END IF;
    IF false = ANY (alone) THEN
        PERFORM interlock_ready(), set_config('enable_sort', 'off', true);
        SELECT array_agg(n - 1), array_agg(e.id), array_agg(e.token), array_agg(e.revision), array_agg(e.data)
        INTO claims, ids, tokens, revisions, contents
        FROM unnest(array_positions(alone, false)) n, LATERAL (
            SELECT id, token, revision, data FROM interlock_entries
            WHERE topic = p_topics[n] AND token > p_afters[n] AND token > 0 ORDER BY token LIMIT p_limits[n]) e;
    END IF;
    moment := interlock_now();
END $$;

-- Removes entries, and says which existed. With p_lazy the commit does not wait for the disk or a
-- standby if all were the session's own. A crash can then bring them back, for it to remove again.
CREATE OR REPLACE PROCEDURE interlock_release_all(p_session text, p_lazy boolean, p_topics bytea[], p_ids text[],
    INOUT outcome bigint, INOUT moment bigint, INOUT existed boolean[]) LANGUAGE plpgsql AS $$
DECLARE
    holder text;
BEGIN
    IF NOT interlock_ready() THEN CALL interlock_begin(); END IF;
    IF cardinality(p_ids) > 1 THEN -- the session's removal takes its entries in another order
        PERFORM FROM interlock_sessions WHERE id = p_session FOR KEY SHARE;
    END IF;
    FOR i IN 1 .. cardinality(p_ids) LOOP
        DELETE FROM interlock_entries WHERE topic = p_topics[i] AND id = p_ids[i] RETURNING session INTO holder;
        existed[i] := FOUND;
        IF holder <> p_session THEN p_lazy := false; END IF;
    END LOOP;
    IF p_lazy THEN
        SET LOCAL synchronous_commit = off;
        COMMIT;
    ELSE
        CALL interlock_commit();
    END IF;
END $$;

CREATE OR REPLACE PROCEDURE interlock_update(p_topic bytea, p_id text, p_data bytea, p_conditional boolean, p_old bytea,
    INOUT outcome bigint DEFAULT 0) LANGUAGE plpgsql AS $$
BEGIN
    CALL interlock_begin();
    UPDATE interlock_entries SET data = p_data, revision = revision + 1
    WHERE topic = p_topic AND id = p_id AND (data = p_old OR NOT p_conditional);
    IF NOT FOUND THEN
        outcome := coalesce((SELECT -3 FROM interlock_entries WHERE topic = p_topic AND id = p_id), -2);
    END IF;
    CALL interlock_commit();
END $$;

CREATE OR REPLACE PROCEDURE interlock_remove(p_topic bytea, p_id text, INOUT outcome bigint DEFAULT 0) LANGUAGE plpgsql AS $$
BEGIN
    CALL interlock_begin();
    DELETE FROM interlock_entries WHERE topic = p_topic AND id = p_id;
    IF NOT FOUND THEN outcome := -2; END IF;
    CALL interlock_commit();
END $$;

-- An empty stamp stands for no record, and an empty guard for none. The guard
-- stays locked until the commit, so its removal comes before or after the write.
CREATE OR REPLACE PROCEDURE interlock_swap(p_topic bytea, p_space text, p_name bytea, p_old text, p_new text, p_data bytea,
    p_guard_topic bytea, p_guard text, p_session text, INOUT outcome bigint DEFAULT 0) LANGUAGE plpgsql AS $$
BEGIN
    CALL interlock_begin();
    IF p_guard <> '' THEN
        PERFORM FROM interlock_entries e JOIN interlock_sessions s ON s.id = e.session
        WHERE e.topic = p_guard_topic AND e.id = p_guard AND s.id = p_session AND s.expires_at > clock_timestamp()
        FOR KEY SHARE OF e;
        IF NOT FOUND THEN outcome := -2; END IF;
    END IF;
    IF outcome = 0 THEN
        IF p_old = '' AND p_new = '' THEN
            PERFORM WHERE NOT EXISTS (SELECT FROM interlock_records WHERE topic = p_topic);
        ELSIF p_old = '' THEN
            INSERT INTO interlock_records VALUES (p_topic, p_space, p_name, p_new, p_data) ON CONFLICT DO NOTHING;
        ELSIF p_new = '' THEN
            DELETE FROM interlock_records WHERE topic = p_topic AND stamp = p_old;
        ELSE
            UPDATE interlock_records SET stamp = p_new, data = p_data WHERE topic = p_topic AND stamp = p_old;
        END IF;
        IF NOT FOUND THEN outcome := -3; END IF;
    END IF;
    CALL interlock_commit();
END $$;

-- Format 1 includes these, which only clients of the first release call.

CREATE OR REPLACE PROCEDURE interlock_listen(p_start integer[], p_stop integer[]) LANGUAGE plpgsql AS $$
BEGIN
    CALL interlock_tune(p_start::text[], p_stop::text[]);
END $$;

CREATE OR REPLACE PROCEDURE interlock_enqueue(p_topic bytea, p_id text, p_name bytea, p_data bytea, p_session text, p_epoch bigint,
    INOUT outcome bigint DEFAULT 0) LANGUAGE plpgsql AS $$
DECLARE
    moment bigint;
    numbers bigint[];
    alone boolean[];
    claims integer[];
    ids text[];
    contents bytea[];
BEGIN
    outcome := -1;
    IF NOT EXISTS (SELECT FROM interlock_sessions WHERE id = p_session) THEN RETURN; END IF;
    CALL interlock_claim_all(p_session, p_epoch, 0, ARRAY[p_topic], ARRAY[p_id], ARRAY[p_name], ARRAY[p_data], '{0}', '{0}',
        outcome, moment, numbers, alone, claims, ids, numbers, numbers, contents);
END $$;

CREATE OR REPLACE PROCEDURE interlock_rewrite(p_topic bytea, p_id text, p_data bytea, INOUT outcome bigint DEFAULT 0) LANGUAGE plpgsql AS $$
BEGIN
    CALL interlock_update(p_topic, p_id, p_data, false, NULL, outcome);
END $$;

-- Qualifies every name in the routines with this schema, so that no caller's search
-- path can lead them elsewhere. A procedure that commits cannot have a path of its own.
DO $$
DECLARE
    home CONSTANT text := quote_ident(current_schema());
    routine record;
BEGIN
    FOR routine IN
        SELECT oid, proname, prosrc, prokind FROM pg_proc
        WHERE pronamespace = home::regnamespace AND proname NOT IN ('interlock_now', 'interlock_ready')
            AND xmin = (SELECT xmin FROM pg_proc WHERE oid = 'interlock_now'::regproc) -- made above
    LOOP
        EXECUTE format('CREATE OR REPLACE %s %I(%s) %s LANGUAGE plpgsql AS %L',
            CASE routine.prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END, routine.proname,
            pg_get_function_arguments(routine.oid), 'RETURNS ' || pg_get_function_result(routine.oid),
            regexp_replace(routine.prosrc, E'(?<!'')\\minterlock_', replace(home, E'\\', E'\\\\') || '.interlock_', 'g'));
    END LOOP;
END $$;
