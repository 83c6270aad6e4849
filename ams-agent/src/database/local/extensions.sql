-- Each extension, and a table of the user's that cannot exist without it, if there is one.
SELECT extname::text,
       (SELECT min(attrelid::regclass::text)
        FROM pg_depend member
        JOIN pg_type t ON member.classid = t.tableoid AND member.objid = t.oid
        JOIN pg_attribute ON atttypid IN (t.oid, t.typarray)
        JOIN pg_class c ON c.oid = attrelid AND relkind IN ('r', 'p')
        WHERE member.refobjid = e.oid AND member.deptype = 'e'
          AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = attrelid AND deptype = 'e'))
FROM pg_extension e
