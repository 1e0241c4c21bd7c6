-- Sets up or upgrades the tables and procedures of format version 1. Every statement may
-- be repeated. To upgrade by hand, first drop the two procedures that have a COMMENT, and
-- run it with --force, since the others exist.
DELIMITER //

-- Procedures keep the mode that they were created in.
SET sql_mode = 'STRICT_TRANS_TABLES,NO_ENGINE_SUBSTITUTION'//

CREATE TABLE IF NOT EXISTS interlock_schema (version INT PRIMARY KEY) ENGINE = InnoDB//

-- A lease, with its expiry in UTC. Claims from before its epoch are refused.
CREATE TABLE IF NOT EXISTS interlock_sessions (
    id         VARBINARY(64) PRIMARY KEY,
    expires_at DATETIME(6) NOT NULL,
    epoch      BIGINT NOT NULL DEFAULT 0,
    KEY (expires_at)
) ENGINE = InnoDB//

-- The last token of all topics whose first byte is id.
CREATE TABLE IF NOT EXISTS interlock_stripes (id INT PRIMARY KEY, token BIGINT NOT NULL) ENGINE = InnoDB//

INSERT IGNORE INTO interlock_stripes
WITH RECURSIVE stripes (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM stripes WHERE id < 255)
SELECT id, 0 FROM stripes//

CREATE TABLE IF NOT EXISTS interlock_entries (
    topic    BINARY(32) NOT NULL,
    id       VARBINARY(1024) NOT NULL,
    token    BIGINT NOT NULL,
    revision BIGINT NOT NULL DEFAULT 0,
    session  VARBINARY(64) NOT NULL,
    name     VARBINARY(1025) NOT NULL,
    data     MEDIUMBLOB NOT NULL,
    PRIMARY KEY (topic, id),
    FOREIGN KEY (session) REFERENCES interlock_sessions (id) ON DELETE CASCADE
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC//

CREATE TABLE IF NOT EXISTS interlock_records (
    topic BINARY(32) PRIMARY KEY,
    space VARBINARY(16) NOT NULL,
    name  VARBINARY(1025) NOT NULL,
    stamp VARBINARY(255) NOT NULL,
    data  MEDIUMBLOB NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC//

-- One row, about the server that last served the locks. Times are microseconds.
CREATE TABLE IF NOT EXISTS interlock_server (
    id        INT PRIMARY KEY,
    server    BIGINT NOT NULL,
    lapsed_at BIGINT NOT NULL DEFAULT 0, -- when it may last have forgotten a grant
    cause     VARBINARY(16) NOT NULL DEFAULT 'none',
    grace     BIGINT NOT NULL DEFAULT 0  -- how long no grant is safe after that
) ENGINE = InnoDB//

-- Starts a transaction that is independent of the connection's defaults.
CREATE PROCEDURE interlock_begin() SQL SECURITY INVOKER
BEGIN
    IF NOT @@foreign_key_checks THEN
        SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'interlock needs foreign_key_checks to be on';
    END IF;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    START TRANSACTION;
END//

-- Refuses a replica even to a user whose rights would let them write to it.
CREATE PROCEDURE interlock_require_primary() SQL SECURITY INVOKER
BEGIN
    IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
        SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 1290, MESSAGE_TEXT = 'read_only is on';
    END IF;
END//

-- Makes sure that what follows reads the present: on Galera, other nodes' commits too.
CREATE PROCEDURE interlock_catch_up() SQL SECURITY INVOKER
BEGIN
    DECLARE usual INT;
    CALL interlock_require_primary();
    /*M! IF @@wsrep_on THEN
        SET usual = @@wsrep_sync_wait, @@wsrep_sync_wait = 1;
        START TRANSACTION;
        COMMIT;
        SET @@wsrep_sync_wait = usual;
    END IF; */
END//

-- Refuses a server that applies another's writes, which by default takes its own too.
-- MySQL says so only to those who may read a certain table. To others SOURCE_POS_WAIT shows
-- a replica if they guess the name of its source's log, but never shows that it is none.
-- So a server that is in doubt is refused too if p_moved says that the tables came from another.
CREATE PROCEDURE interlock_require_source(p_moved BOOLEAN) SQL SECURITY INVOKER
BEGIN
    DECLARE follows INT;
    DECLARE advice TEXT;
    BEGIN
        DECLARE CONTINUE HANDLER FOR 1142, 1146 BEGIN END;
        DECLARE CONTINUE HANDLER FOR 3079 SET p_moved = TRUE; -- it has named channels, running or not
        /*M! SELECT COUNT(*) INTO follows FROM information_schema.global_status WHERE variable_name = 'SLAVES_RUNNING' AND variable_value <> '0'; */
        /*!80000 SELECT COUNT(*) INTO follows FROM performance_schema.replication_applier_status
            WHERE service_state = 'ON' AND channel_name NOT LIKE 'group_replication%'; */
        /*!80026 IF follows IS NULL THEN
            SET follows = IF(COALESCE(SOURCE_POS_WAIT('binlog.0', 0, 0.001),
                SOURCE_POS_WAIT(CONCAT(SUBSTRING_INDEX(@@log_bin_basename, '/', -1), '.0'), 0, 0.001)) IS NULL, NULL, 1);
        END IF; */
    END;
    IF follows THEN
        SIGNAL SQLSTATE '45001' SET MESSAGE_TEXT = 'the server is a replica';
    ELSEIF follows IS NULL AND p_moved THEN
        SET advice = CONCAT('maybe a replica: GRANT SELECT ON performance_schema.replication_applier_status TO ',
            IF(CHAR_LENGTH(CURRENT_USER()) > 40, 'the user',
                CONCAT(QUOTE(REGEXP_REPLACE(CURRENT_USER(), '@[^@]*$', '')), '@', QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', -1)))));
        SIGNAL SQLSTATE '45002' SET MESSAGE_TEXT = advice;
    END IF;
END//

-- Records a lapse if another server has taken over, or a client has seen the clock step, and
-- then gives every session time to renew. An ID that ends with a number tells its TTL.
-- With p_strict a replica never takes over. Galera's nodes count as one server. It leaves a transaction open.
CREATE PROCEDURE interlock_survey(p_stepped BOOLEAN, p_strict BOOLEAN) SQL SECURITY INVOKER
survey: BEGIN
    DECLARE here, seen, moment, longest BIGINT;
    DECLARE promoted BOOLEAN DEFAULT FALSE;
    /*M! SET here = IF(@@wsrep_on, -1, @@server_id), promoted = @@gtid_slave_pos <> ''; */
    /*!80000 SET here = CRC32(@@server_uuid); */
    CALL interlock_catch_up();
    CALL interlock_begin();
    SELECT MAX(server) INTO seen FROM interlock_server;
    IF seen = here AND NOT p_stepped THEN LEAVE survey; END IF;
    IF p_strict AND seen <> here THEN CALL interlock_require_source(TRUE); END IF;
    INSERT INTO interlock_server (id, server) VALUES (0, IF(promoted, -2, here)) ON DUPLICATE KEY UPDATE id = 0;
    SELECT server INTO seen FROM interlock_server FOR UPDATE;
    IF seen <> here OR p_stepped THEN
        SELECT COALESCE(MAX(IF(LOCATE('-', id), CAST(SUBSTRING_INDEX(id, '-', -1) AS SIGNED), 0)), 0) INTO longest FROM interlock_sessions;
        UPDATE interlock_sessions SET expires_at = GREATEST(expires_at,
            UTC_TIMESTAMP(6) + INTERVAL IF(LOCATE('-', id), CAST(SUBSTRING_INDEX(id, '-', -1) AS SIGNED), 15000000) MICROSECOND);
        SET moment = TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6));
        UPDATE interlock_server SET
            cause = IF(seen = here, 'clock', 'failover'),
            grace = GREATEST(15000000, longest, LEAST(grace, lapsed_at + grace - moment)), lapsed_at = moment, server = here;
    END IF;
    COMMIT;
    CALL interlock_begin();
END//

-- Removes each expired session in a transaction of its own, and begins another.
-- It deletes the entries itself, since MySQL 8.4 can skip the cascade after a crash.
CREATE PROCEDURE interlock_sweep() COMMENT 'lapses' SQL SECURITY INVOKER
BEGIN
    DECLARE cutoff DATETIME(6) DEFAULT UTC_TIMESTAMP(6);
    DECLARE expired VARBINARY(64);
    CALL interlock_survey(FALSE, TRUE);
    sweep: LOOP
        SELECT MIN(id) INTO expired FROM interlock_sessions FORCE INDEX (expires_at) WHERE expires_at <= cutoff;
        IF expired IS NULL THEN LEAVE sweep; END IF;
        DELETE FROM interlock_sessions WHERE id = expired AND expires_at <= cutoff;
        IF ROW_COUNT() > 0 THEN DELETE FROM interlock_entries WHERE session = expired; END IF;
        COMMIT;
        CALL interlock_begin();
    END LOOP;
END//

-- The procedures below commit their writes before they answer, and roll back on
-- any error. Durations are microseconds. A negative outcome is a refusal: -1 the
-- session is over, -2 the entry is gone, -3 the stamp or data differs, -4 the claim
-- is from before the session's epoch, -5 the caller knows nothing of a recent lapse.

CREATE PROCEDURE interlock_version() SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_begin();
    SELECT COALESCE(MAX(version), 0) FROM interlock_schema;
    COMMIT;
END//

CREATE PROCEDURE interlock_open(p_session VARBINARY(64), p_ttl BIGINT) SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_require_primary();
    CALL interlock_sweep();
    INSERT INTO interlock_sessions (id, expires_at) VALUES (p_session, UTC_TIMESTAMP(6) + INTERVAL p_ttl MICROSECOND);
    COMMIT;
    SELECT 0;
END//

CREATE PROCEDURE interlock_renew(p_session VARBINARY(64), p_ttl BIGINT) SQL SECURITY INVOKER
BEGIN
    DECLARE expiry DATETIME(6);
    DECLARE outcome BIGINT DEFAULT -1;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_require_primary();
    CALL interlock_begin();
    SELECT expires_at INTO expiry FROM interlock_sessions WHERE id = p_session FOR UPDATE;
    IF expiry > UTC_TIMESTAMP(6) THEN
        UPDATE interlock_sessions SET expires_at = GREATEST(expiry, UTC_TIMESTAMP(6) + INTERVAL p_ttl MICROSECOND)
        WHERE id = p_session;
        SET outcome = 0;
    END IF;
    COMMIT;
    SELECT outcome;
END//

-- Waits for the session's claims that are under way, and shuts out older ones.
-- It always changes the row, so that it also waits for a semi-synchronous replica.
CREATE PROCEDURE interlock_fence(p_session VARBINARY(64), p_epoch BIGINT) SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_begin();
    UPDATE interlock_sessions SET epoch = GREATEST(epoch, p_epoch), expires_at = expires_at + INTERVAL 1 MICROSECOND
    WHERE id = p_session;
    COMMIT;
    SELECT 0;
END//

CREATE PROCEDURE interlock_end(p_session VARBINARY(64)) SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_begin();
    DELETE FROM interlock_sessions WHERE id = p_session;
    DELETE FROM interlock_entries WHERE session = p_session;
    COMMIT;
    SELECT 0;
END//

-- The outcome is how soon the next session could expire, up to p_limit.
CREATE PROCEDURE interlock_reap(p_limit BIGINT) SQL SECURITY INVOKER
BEGIN
    DECLARE soonest DATETIME(6);
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_sweep();
    SELECT MIN(expires_at) INTO soonest FROM interlock_sessions;
    COMMIT;
    SELECT COALESCE(GREATEST(0, LEAST(p_limit, TIMESTAMPDIFF(MICROSECOND, UTC_TIMESTAMP(6), soonest))), p_limit);
END//

-- The stripe stays locked until the commit, so token order is commit order.
-- The rows are the whole queue if p_list is set, or else the entry.
-- p_lapse is the time of the last lapse that the caller knows of, and so waits out by itself.
CREATE PROCEDURE interlock_claim(p_topic BINARY(32), p_id VARBINARY(1024), p_list BOOLEAN, p_name VARBINARY(1025),
    p_data MEDIUMBLOB, p_session VARBINARY(64), p_epoch BIGINT, p_lapse BIGINT) SQL SECURITY INVOKER
BEGIN
    DECLARE stripe INT DEFAULT ASCII(p_topic);
    DECLARE drawn, fence, made BIGINT;
    DECLARE expiry DATETIME(6);
    DECLARE outcome BIGINT DEFAULT 0;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_sweep();
    SELECT token INTO drawn FROM interlock_stripes WHERE id = stripe FOR UPDATE;
    IF drawn IS NULL THEN -- someone emptied the table
        INSERT INTO interlock_stripes VALUES (stripe, 0) ON DUPLICATE KEY UPDATE id = stripe;
        SELECT token INTO drawn FROM interlock_stripes WHERE id = stripe FOR UPDATE;
    END IF;
    SET drawn = GREATEST(drawn + 1, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)));
    SELECT epoch, expires_at INTO fence, expiry FROM interlock_sessions WHERE id = p_session LOCK IN SHARE MODE;
    IF expiry IS NULL OR expiry <= UTC_TIMESTAMP(6) THEN
        SET outcome = -1;
    ELSEIF p_epoch < fence THEN
        SET outcome = -4;
    ELSEIF EXISTS (SELECT 1 FROM interlock_server
        WHERE lapsed_at <> p_lapse AND lapsed_at + grace > TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)))
    THEN
        SET outcome = -5;
    ELSE
        UPDATE interlock_stripes SET token = drawn WHERE id = stripe;
        SELECT COUNT(*) INTO made FROM interlock_entries WHERE topic = p_topic AND id = p_id;
        IF made = 0 THEN
            INSERT INTO interlock_entries (topic, id, token, session, name, data)
            VALUES (p_topic, p_id, drawn, p_session, p_name, p_data);
        END IF;
    END IF;
    COMMIT;
    SELECT outcome;
    CALL interlock_begin();
    IF p_list THEN
        SELECT id, token, revision, data FROM interlock_entries WHERE topic = p_topic;
    ELSE
        SELECT id, token, revision, data FROM interlock_entries WHERE topic = p_topic AND id = p_id;
    END IF;
    COMMIT;
END//

CREATE PROCEDURE interlock_enqueue(p_topic BINARY(32), p_id VARBINARY(1024), p_list BOOLEAN, p_name VARBINARY(1025),
    p_data MEDIUMBLOB, p_session VARBINARY(64), p_epoch BIGINT) COMMENT 'lapses' SQL SECURITY INVOKER
    CALL interlock_claim(p_topic, p_id, p_list, p_name, p_data, p_session, p_epoch, 0)//

CREATE PROCEDURE interlock_rewrite(p_topic BINARY(32), p_id VARBINARY(1024), p_data MEDIUMBLOB) SQL SECURITY INVOKER
BEGIN
    DECLARE outcome BIGINT;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_begin();
    UPDATE interlock_entries SET data = p_data, revision = revision + 1 WHERE topic = p_topic AND id = p_id;
    SET outcome = IF(ROW_COUNT() > 0, 0, -2);
    COMMIT;
    SELECT outcome;
END//

CREATE PROCEDURE interlock_remove(p_topic BINARY(32), p_id VARBINARY(1024)) SQL SECURITY INVOKER
BEGIN
    DECLARE outcome BIGINT;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_begin();
    DELETE FROM interlock_entries WHERE topic = p_topic AND id = p_id;
    SET outcome = IF(ROW_COUNT() > 0, 0, -2);
    COMMIT;
    SELECT outcome;
END//

-- An empty stamp stands for no record, and an empty guard for none. The guard
-- stays locked until the commit, so its removal comes before or after the write.
CREATE PROCEDURE interlock_swap(p_topic BINARY(32), p_space VARBINARY(16), p_name VARBINARY(1025),
    p_old VARBINARY(255), p_new VARBINARY(255), p_data MEDIUMBLOB,
    p_guard_topic BINARY(32), p_guard VARBINARY(1024), p_session VARBINARY(64)) SQL SECURITY INVOKER
BEGIN
    DECLARE holder VARBINARY(64);
    DECLARE stamped VARBINARY(255) DEFAULT '';
    DECLARE live, outcome BIGINT DEFAULT 0;
    DECLARE CONTINUE HANDLER FOR 1062 SET outcome = -3; -- another client made the record first
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    IF CONCAT(p_old, p_new, p_guard) IS NULL THEN
        SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'interlock needs an sql_mode without EMPTY_STRING_IS_NULL';
    END IF;
    CALL interlock_begin();
    IF p_guard <> '' THEN
        SELECT session INTO holder FROM interlock_entries FORCE INDEX (PRIMARY)
        WHERE topic = p_guard_topic AND id = p_guard LOCK IN SHARE MODE;
        SELECT COUNT(*) INTO live FROM interlock_sessions
        WHERE id = p_session AND id = holder AND expires_at > UTC_TIMESTAMP(6);
        IF live = 0 THEN SET outcome = -2; END IF;
    END IF;
    IF outcome = 0 THEN
        SELECT stamp INTO stamped FROM interlock_records WHERE topic = p_topic FOR UPDATE;
        IF stamped <> p_old THEN
            SET outcome = -3;
        ELSEIF p_old = '' AND p_new <> '' THEN
            INSERT INTO interlock_records VALUES (p_topic, p_space, p_name, p_new, p_data);
        ELSEIF p_new = '' THEN
            DELETE FROM interlock_records WHERE topic = p_topic AND stamp = p_old;
        ELSE
            UPDATE interlock_records SET stamp = p_new, data = p_data WHERE topic = p_topic;
        END IF;
    END IF;
    COMMIT;
    SELECT outcome;
END//

CREATE PROCEDURE interlock_list(p_topic BINARY(32)) SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_sweep();
    SELECT id, token, revision, data FROM interlock_entries WHERE topic = p_topic;
    COMMIT;
END//

CREATE PROCEDURE interlock_read(p_topic BINARY(32), p_id VARBINARY(1024)) SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_begin();
    SELECT id, token, revision, data FROM interlock_entries WHERE topic = p_topic AND id = p_id;
    COMMIT;
END//

-- p_prefix ends with a slash.
CREATE PROCEDURE interlock_names(p_prefix VARBINARY(1026)) SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_sweep();
    SELECT DISTINCT name FROM interlock_entries WHERE LEFT(CONCAT(name, '/'), LENGTH(p_prefix)) = p_prefix;
    COMMIT;
END//

CREATE PROCEDURE interlock_get(p_topic BINARY(32)) SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_begin();
    SELECT stamp, data FROM interlock_records WHERE topic = p_topic;
    COMMIT;
END//

-- Gives the topics whose mark has changed. Tokens only rise, so count, highest
-- token and revisions together differ between any two states of a queue.
-- The limit makes the server work out each mark once.
CREATE PROCEDURE interlock_poll(p_questions LONGTEXT CHARACTER SET utf8mb4, p_session VARBINARY(64)) SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_begin();
    SELECT t.n - 1, t.mark, s.token, COALESCE(e.id, ''), COALESCE(e.token, 0), COALESCE(e.revision, 0), e.session <=> p_session
    FROM (
        SELECT q.n, UNHEX(q.k) AS topic, CAST(q.m AS BINARY) AS seen, COALESCE(
            (SELECT stamp FROM interlock_records WHERE topic = UNHEX(q.k)),
            (SELECT CONCAT(COUNT(*), '.', MAX(token), '.', SUM(revision)) FROM interlock_entries WHERE topic = UNHEX(q.k)),
            '') AS mark
        FROM JSON_TABLE(p_questions, '$[*]' COLUMNS (
            n FOR ORDINALITY,
            k CHAR(64) CHARACTER SET ascii PATH '$.k',
            m VARCHAR(255) CHARACTER SET ascii PATH '$.m')) q
        LIMIT 4294967295
    ) t
    STRAIGHT_JOIN interlock_stripes s ON s.id = ASCII(t.topic)
    LEFT JOIN interlock_entries e FORCE INDEX (PRIMARY) ON e.topic = t.topic
    WHERE t.mark <> t.seen;
    COMMIT;
END//

-- Format 1 fixes what the procedures above answer. Those below are the ones that this
-- release calls. They answer only on a primary, and follow any rows with the time.

CREATE PROCEDURE interlock_clock() SQL SECURITY INVOKER
    SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))//

CREATE PROCEDURE interlock2_fence(p_session VARBINARY(64), p_epoch BIGINT) SQL SECURITY INVOKER
BEGIN CALL interlock_catch_up(); CALL interlock_fence(p_session, p_epoch); END//

CREATE PROCEDURE interlock2_end(p_session VARBINARY(64)) SQL SECURITY INVOKER
BEGIN CALL interlock_catch_up(); CALL interlock_end(p_session); END//

CREATE PROCEDURE interlock2_reap(p_limit BIGINT) SQL SECURITY INVOKER
BEGIN CALL interlock_reap(p_limit); END//

CREATE PROCEDURE interlock2_claim(p_topic BINARY(32), p_id VARBINARY(1024), p_list BOOLEAN, p_name VARBINARY(1025),
    p_data MEDIUMBLOB, p_session VARBINARY(64), p_epoch BIGINT, p_lapse BIGINT) SQL SECURITY INVOKER
BEGIN CALL interlock_claim(p_topic, p_id, p_list, p_name, p_data, p_session, p_epoch, p_lapse); CALL interlock_clock(); END//

CREATE PROCEDURE interlock2_remove(p_topic BINARY(32), p_id VARBINARY(1024)) SQL SECURITY INVOKER
BEGIN CALL interlock_catch_up(); CALL interlock_remove(p_topic, p_id); END//

CREATE PROCEDURE interlock2_list(p_topic BINARY(32)) SQL SECURITY INVOKER
BEGIN CALL interlock_list(p_topic); CALL interlock_clock(); END//

CREATE PROCEDURE interlock2_read(p_topic BINARY(32), p_id VARBINARY(1024)) SQL SECURITY INVOKER
BEGIN CALL interlock_catch_up(); CALL interlock_read(p_topic, p_id); CALL interlock_clock(); END//

CREATE PROCEDURE interlock2_names(p_prefix VARBINARY(1026)) SQL SECURITY INVOKER
BEGIN CALL interlock_names(p_prefix); CALL interlock_clock(); END//

CREATE PROCEDURE interlock2_get(p_topic BINARY(32)) SQL SECURITY INVOKER
BEGIN CALL interlock_catch_up(); CALL interlock_get(p_topic); CALL interlock_clock(); END//

CREATE PROCEDURE interlock2_poll(p_questions LONGTEXT CHARACTER SET utf8mb4, p_session VARBINARY(64)) SQL SECURITY INVOKER
BEGIN CALL interlock_catch_up(); CALL interlock_poll(p_questions, p_session); CALL interlock_clock(); END//

CREATE PROCEDURE interlock2_update(p_topic BINARY(32), p_id VARBINARY(1024), p_data MEDIUMBLOB, p_conditional BOOLEAN, p_old MEDIUMBLOB)
    SQL SECURITY INVOKER
BEGIN
    DECLARE outcome BIGINT DEFAULT -2;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_catch_up();
    CALL interlock_begin();
    SELECT IF(p_conditional AND data <> p_old, -3, 0) INTO outcome FROM interlock_entries WHERE topic = p_topic AND id = p_id FOR UPDATE;
    IF outcome = 0 THEN
        UPDATE interlock_entries SET data = p_data, revision = revision + 1 WHERE topic = p_topic AND id = p_id;
    END IF;
    COMMIT;
    SELECT outcome;
END//

CREATE PROCEDURE interlock2_swap(p_topic BINARY(32), p_space VARBINARY(16), p_name VARBINARY(1025),
    p_old VARBINARY(255), p_new VARBINARY(255), p_data MEDIUMBLOB,
    p_guard_topic BINARY(32), p_guard VARBINARY(1024), p_session VARBINARY(64), p_strict BOOLEAN) SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_catch_up();
    IF p_strict THEN CALL interlock_require_source(FALSE); END IF;
    CALL interlock_swap(p_topic, p_space, p_name, p_old, p_new, p_data, p_guard_topic, p_guard, p_session);
END//

CREATE PROCEDURE interlock2_owned(p_session VARBINARY(64)) SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    CALL interlock_catch_up();
    CALL interlock_begin();
    SELECT name, id FROM interlock_entries WHERE session = p_session;
    COMMIT;
    CALL interlock_clock();
END//

-- Records this server, so that a replica can tell that the tables are not its own.
CALL interlock_survey(FALSE, TRUE)//
COMMIT//

-- Opens or renews a session. The row is the last lapse. It comes last, as proof of the rest.
CREATE PROCEDURE interlock2_beat(p_session VARBINARY(64), p_ttl BIGINT, p_open BOOLEAN, p_stepped BOOLEAN, p_strict BOOLEAN)
    SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    IF p_strict THEN CALL interlock_require_source(FALSE); END IF;
    CALL interlock_survey(p_stepped, p_strict);
    IF (SELECT lapsed_at FROM interlock_server) > TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) THEN -- the clock went back
        UPDATE interlock_server SET lapsed_at = LEAST(lapsed_at, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)));
    END IF;
    COMMIT;
    IF p_open THEN CALL interlock_open(p_session, p_ttl); ELSE CALL interlock_renew(p_session, p_ttl); END IF;
    CALL interlock_begin();
    SELECT lapsed_at, cause, grace, 'unsigned' FROM interlock_server;
    COMMIT;
    CALL interlock_clock();
END//

INSERT IGNORE INTO interlock_schema VALUES (1)//
