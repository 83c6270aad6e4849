-- A sequence whose value could not be read must not give out a value that its column has.
DO $$
DECLARE one record;
BEGIN
    FOR one IN
        SELECT objid::regclass AS sequence, refobjid::regclass AS owner, attname
        FROM pg_depend JOIN pg_sequence ON seqrelid = objid
        JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
        WHERE classid = 'pg_class'::regclass AND deptype IN ('a', 'i') AND seqincrement > 0
          AND atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
          AND objid::regclass::text = ANY (string_to_array(current_setting('ams.unread'), E'\n'))
    LOOP
        EXECUTE format('SELECT setval(%L, max(%I)) FROM %s HAVING max(%2$I) > 0', one.sequence, one.attname, one.owner);
    END LOOP;
END $$
