-- Everything in a database but its tables' columns and rows, with the statements that make and drop it.
-- `rel` is the table, view or sequence that an object goes with, and `target` names the object in a COMMENT or a GRANT.
WITH spaces AS (
    SELECT oid, nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
), members AS (
    SELECT classid, objid FROM pg_depend WHERE deptype = 'e'
), rels AS (
    SELECT c.*, c.oid::regclass::text AS name,
        CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END AS word
    FROM pg_class c WHERE relnamespace IN (SELECT oid FROM spaces) AND relkind IN ('r', 'p', 'v', 'm', 'S')
        AND ('pg_class'::regclass, c.oid) NOT IN (TABLE members)
), types AS (
    SELECT t.*, format_type(t.oid, NULL) AS name FROM pg_type t WHERE typnamespace IN (SELECT oid FROM spaces)
        AND (typtype IN ('e', 'd') OR (SELECT relkind FROM pg_class WHERE oid = typrelid) = 'c')
), sequences AS (
    SELECT r.oid, r.name, r.relnamespace, d.deptype, d.refobjid, quote_ident(a.attname) AS col,
        format_type(seqtypid, NULL) AS type,
        format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE', seqincrement, seqmin, seqmax, seqstart,
            seqcache, CASE WHEN NOT seqcycle THEN 'NO ' END) AS options
    FROM rels r JOIN pg_sequence ON seqrelid = r.oid
    LEFT JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_class'::regclass, r.oid, 'pg_class'::regclass)
        AND d.deptype IN ('a', 'i')
    LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)
), made (kind, name, rel, space, sql, undo, class, id, target) AS (
    SELECT 'schema', quote_ident(nspname), 0::oid, oid, format('CREATE SCHEMA %I', nspname),
        format('DROP SCHEMA %I', nspname), 'pg_namespace'::regclass, oid, format('SCHEMA %I', nspname)
    FROM spaces
    UNION ALL
    SELECT 'extension', extname::text COLLATE "default", 0, 0,
        format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %s -- %L', extname, extnamespace::regnamespace, extversion),
        NULL, tableoid, oid, NULL
    FROM pg_extension WHERE extname <> 'plpgsql'
    UNION ALL
    SELECT CASE typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN 'domain' ELSE 'type' END, name, 0, typnamespace,
        CASE typtype WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', name,
            (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))
        WHEN 'd' THEN concat('CREATE DOMAIN ', name, ' AS ', format_type(typbasetype, typtypmod),
            ' COLLATE ' || nullif(nullif(typcollation, 0), 100)::regcollation,
            ' DEFAULT ' || pg_get_expr(typdefaultbin, 0), CASE WHEN typnotnull THEN ' NOT NULL' END,
            (SELECT string_agg(format(' CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), '' ORDER BY conname)
                FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'))
        ELSE format('CREATE TYPE %s AS (%s)', name,
            (SELECT string_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                ' COLLATE ' || nullif(nullif(attcollation, 0), 100)::regcollation), ', ' ORDER BY attnum)
                FROM pg_attribute WHERE attrelid = typrelid AND NOT attisdropped)) END,
        'DROP TYPE ' || name, 'pg_type'::regclass, oid, 'TYPE ' || name
    FROM types t
    UNION ALL
    SELECT 'function', oid::regprocedure::text, 0, pronamespace, pg_get_functiondef(oid),
        'DROP ROUTINE ' || oid::regprocedure, tableoid, oid, 'ROUTINE ' || oid::regprocedure
    FROM pg_proc WHERE pronamespace IN (SELECT oid FROM spaces) AND prokind <> 'a' AND (tableoid, oid) NOT IN (TABLE members)
    UNION ALL
    SELECT CASE deptype WHEN 'i' THEN 'identity' ELSE 'sequence' END, name, coalesce(refobjid, oid), relnamespace,
        CASE deptype WHEN 'i' THEN format('ALTER TABLE %s ALTER %s ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)',
            refobjid::regclass, col, (SELECT CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END
                FROM pg_attribute WHERE attrelid = refobjid AND quote_ident(attname) = col), name, options)
        ELSE format('CREATE SEQUENCE %s AS %s %s', name, type, options) END,
        CASE deptype WHEN 'i' THEN format('ALTER TABLE %s ALTER %s DROP IDENTITY', refobjid::regclass, col)
        ELSE 'DROP SEQUENCE ' || name END, 'pg_class'::regclass, oid, 'SEQUENCE ' || name
    FROM sequences
    UNION ALL
    SELECT 'sequence owner', name, refobjid, relnamespace, format('ALTER SEQUENCE %s OWNED BY %s.%s', name, refobjid::regclass, col),
        format('ALTER SEQUENCE %s OWNED BY NONE', name), NULL, NULL, NULL
    FROM sequences WHERE deptype = 'a'
    UNION ALL
    SELECT CASE WHEN relispartition THEN 'partition' WHEN relkind = 'p' THEN 'partitioning' ELSE 'table' END, name, oid, relnamespace,
        concat_ws(' ', CASE WHEN relispartition THEN format('CREATE TABLE %s PARTITION OF %s %s', name,
            (SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = r.oid), pg_get_expr(relpartbound, oid)) END,
            'PARTITION BY ' || pg_get_partkeydef(oid)),
        'DROP TABLE ' || name, 'pg_class'::regclass, oid, 'TABLE ' || name
    FROM rels r WHERE word = 'TABLE'
    UNION ALL
    SELECT lower(word), name, oid, relnamespace,
        concat('CREATE ', word, ' ', name, ' WITH (' || array_to_string(reloptions, ', ') || ')', ' AS',
            rtrim(pg_get_viewdef(oid), ';'), CASE WHEN NOT relispopulated THEN ' WITH NO DATA' END),
        format('DROP %s %s', word, name), 'pg_class'::regclass, oid, word || ' ' || name
    FROM rels WHERE relkind IN ('v', 'm')
    UNION ALL
    SELECT CASE contype WHEN 'c' THEN 'check' WHEN 'f' THEN 'foreign key' ELSE 'key' END, format('%s.%I', name, conname),
        r.oid, relnamespace, format('ALTER TABLE %s ADD CONSTRAINT %I %s', name, conname, pg_get_constraintdef(c.oid)),
        format('ALTER TABLE %s DROP CONSTRAINT %I', name, conname), c.tableoid, c.oid, format('CONSTRAINT %I ON %s', conname, name)
    FROM pg_constraint c JOIN rels r ON r.oid = conrelid
    WHERE conislocal AND conparentid = 0 AND (contype IN ('c', 'f', 'p', 'u', 'x'))
    UNION ALL
    SELECT 'index', indexrelid::regclass::text, r.oid, relnamespace,
        CASE relkind WHEN 'p' THEN replace(pg_get_indexdef(indexrelid), ' ON ONLY ' || name, ' ON ' || name)
        ELSE pg_get_indexdef(indexrelid) END,
        'DROP INDEX ' || indexrelid::regclass, 'pg_class'::regclass, indexrelid, 'INDEX ' || indexrelid::regclass
    FROM pg_index JOIN rels r ON r.oid = indrelid
    WHERE (indisvalid OR relkind = 'p') AND indexrelid NOT IN (SELECT inhrelid FROM pg_inherits)
        AND indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))
    UNION ALL
    SELECT 'trigger', format('%s.%I', name, tgname), r.oid, relnamespace, pg_get_triggerdef(t.oid) || CASE tgenabled WHEN 'O' THEN ''
        ELSE format('; ALTER TABLE %s %s TRIGGER %I', name,
            CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE REPLICA' END, tgname) END,
        format('DROP TRIGGER %I ON %s', tgname, name), t.tableoid, t.oid, format('TRIGGER %I ON %s', tgname, name)
    FROM pg_trigger t JOIN rels r ON r.oid = tgrelid WHERE NOT tgisinternal AND tgparentid = 0
    UNION ALL
    SELECT 'rule', format('%s.%I', name, rulename), r.oid, relnamespace, pg_get_ruledef(w.oid) || CASE ev_enabled WHEN 'O' THEN ''
        ELSE format(' ALTER TABLE %s %s RULE %I', name,
            CASE ev_enabled WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE REPLICA' END, rulename) END,
        format('DROP RULE %I ON %s', rulename, name), w.tableoid, w.oid, format('RULE %I ON %s', rulename, name)
    FROM pg_rewrite w JOIN rels r ON r.oid = ev_class WHERE rulename <> '_RETURN'
    UNION ALL
    SELECT 'policy', format('%s.%I', name, polname), r.oid, relnamespace,
        concat(format('CREATE POLICY %I ON %s', polname, name), CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END, ' FOR ',
            CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
            ' TO ', (SELECT string_agg(coalesce(nullif(who, 0)::regrole::text, 'PUBLIC'), ', ') FROM unnest(polroles) who),
            ' USING (' || pg_get_expr(polqual, r.oid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, r.oid) || ')'),
        format('DROP POLICY %I ON %s', polname, name), p.tableoid, p.oid, format('POLICY %I ON %s', polname, name)
    FROM pg_policy p JOIN rels r ON r.oid = polrelid
    UNION ALL
    SELECT 'setting', name || ' ' || what, r.oid, relnamespace, format('ALTER TABLE %s %s', name, sql),
        format('ALTER TABLE %s %s', name, undo), 'pg_class'::regclass, r.oid, NULL
    FROM rels r, LATERAL (
        SELECT 'unlogged', 'SET UNLOGGED', 'SET LOGGED' WHERE relpersistence = 'u' AND relkind = 'r'
        UNION ALL SELECT 'row security', 'ENABLE ROW LEVEL SECURITY', 'DISABLE ROW LEVEL SECURITY' WHERE relrowsecurity
        UNION ALL SELECT 'forced row security', 'FORCE ROW LEVEL SECURITY', 'NO FORCE ROW LEVEL SECURITY' WHERE relforcerowsecurity
        UNION ALL SELECT 'replica identity', 'REPLICA IDENTITY ' || CASE relreplident WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END,
            'REPLICA IDENTITY DEFAULT' WHERE relreplident IN ('f', 'n') AND word = 'TABLE'
        UNION ALL SELECT 'replica identity', format('REPLICA IDENTITY USING INDEX %I', i.relname), 'REPLICA IDENTITY DEFAULT'
            FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = r.oid AND indisreplident
        UNION ALL SELECT 'cluster', format('CLUSTER ON %I', i.relname), 'SET WITHOUT CLUSTER'
            FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = r.oid AND indisclustered
        UNION ALL SELECT option_name, format('SET (%I = %L)', option_name, option_value), format('RESET (%I)', option_name)
            FROM pg_options_to_table(reloptions) WHERE word = 'TABLE'
        UNION ALL SELECT 'inherits ' || inhparent::regclass, 'INHERIT ' || inhparent::regclass, 'NO INHERIT ' || inhparent::regclass
            FROM pg_inherits WHERE inhrelid = r.oid AND NOT relispartition
        UNION ALL SELECT 'default ' || quote_ident(attname), format('ALTER %I SET DEFAULT %s', attname, pg_get_expr(adbin, adrelid)),
            format('ALTER %I DROP DEFAULT', attname)
            FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = r.oid AND relkind = 'v'
    ) settings (what, sql, undo)
    UNION ALL
    -- What no edit makes. That it is there keeps its table from being dropped.
    SELECT 'other', format('storage of %s.%I', name, attname), r.oid, relnamespace,
        concat_ws(' ', '--', attstorage, attcompression, attstattarget, attoptions), NULL, NULL, NULL, NULL
    FROM rels r JOIN pg_attribute ON attrelid = r.oid JOIN pg_type t ON t.oid = atttypid
    WHERE attnum > 0 AND (attstorage <> typstorage OR attcompression <> '' OR attstattarget >= 0 OR attoptions IS NOT NULL)
    UNION ALL
    SELECT 'other', format('definition of %s.%I', name, a.attname), r.oid, relnamespace,
        concat_ws(' ', '--', a.attnotnull, md5(own)), NULL, NULL, NULL, NULL
    FROM rels r JOIN pg_attribute a ON a.attrelid = r.oid
    JOIN pg_attribute p ON (p.attrelid, p.attname) = (pg_partition_root(r.oid), a.attname),
        pg_get_expr((SELECT adbin FROM pg_attrdef WHERE (adrelid, adnum) = (a.attrelid, a.attnum)), a.attrelid) own,
        pg_get_expr((SELECT adbin FROM pg_attrdef WHERE (adrelid, adnum) = (p.attrelid, p.attnum)), p.attrelid) usual
    WHERE relispartition AND a.attnum > 0 AND (a.attnotnull <> p.attnotnull OR own <> coalesce(usual, ''))
    UNION ALL
    SELECT 'other', 'storage of ' || name, oid, relnamespace, concat_ws(' ', '--', reltablespace, reloftype::regtype), NULL, NULL, NULL, NULL
    FROM rels WHERE reltablespace <> 0 OR reloftype <> 0
    UNION ALL
    SELECT 'other', concat_ws(' ', found.type, found.identity), rel, 0, '-- ' || version, NULL, NULL, NULL, NULL
    FROM (
        SELECT tableoid, oid, 0::oid, xmin FROM pg_class WHERE relkind = 'f'
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_proc WHERE prokind = 'a'
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_type WHERE typtype IN ('b', 'r', 'p') AND typcategory <> 'A'
        UNION ALL SELECT tableoid, oid, conrelid, xmin FROM pg_constraint WHERE contype = 'n' AND NOT convalidated
        UNION ALL SELECT tableoid, oid, stxrelid, xmin FROM pg_statistic_ext
        UNION ALL SELECT tableoid, oid, prrelid, xmin FROM pg_publication_rel
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_publication
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_am
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_cast
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_collation
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_conversion
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_event_trigger
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_foreign_data_wrapper
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_foreign_server
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_language
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_opclass
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_operator
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_opfamily
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_transform
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_ts_config
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_ts_dict
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_ts_parser
        UNION ALL SELECT tableoid, oid, 0, xmin FROM pg_ts_template
    ) others (class, id, rel, version), pg_identify_object(class, id, 0) found
    WHERE id >= 16384 AND (class, id) NOT IN (TABLE members) AND coalesce(found.schema, '') !~ '^pg_(toast_)?temp'
    UNION ALL
    SELECT 'other', 'large objects', 0, 0, format('-- %s %s', count(*), sum(oid::bigint)), NULL, NULL, NULL, NULL
    FROM pg_largeobject_metadata HAVING count(*) > 0
), objects AS (
    SELECT * FROM made WHERE class IS NULL OR kind = 'extension' OR (class, id) NOT IN (TABLE members)
), owned (class, id, owner, acl, usual, col) AS (
    SELECT 'pg_class'::regclass, oid, relowner, relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner), NULL FROM rels
    UNION ALL SELECT 'pg_class'::regclass, attrelid, NULL, attacl, NULL, format(' (%I)', attname)
        FROM pg_attribute WHERE attacl IS NOT NULL AND NOT attisdropped
    UNION ALL SELECT 'pg_type'::regclass, oid, typowner, typacl, acldefault('T', typowner), NULL FROM types
    UNION ALL SELECT tableoid, oid, proowner, proacl, acldefault('f', proowner), NULL FROM pg_proc WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, nspowner, nspacl, acldefault('n', nspowner), NULL FROM pg_namespace
), grants (name, rel, space, prefix, target, acl, usual, col, class, id) AS (
    SELECT concat(name, col), rel, space, '', regexp_replace(target, '^(MATERIALIZED )?VIEW', 'TABLE'), acl, usual, col, class, id
    FROM objects JOIN owned USING (class, id) WHERE acl IS NOT NULL AND target IS NOT NULL
    UNION ALL
    SELECT concat_ws(' ', word, 'of', defaclrole::regrole, nullif(defaclnamespace, 0)::regnamespace), 0, defaclnamespace,
        concat('ALTER DEFAULT PRIVILEGES FOR ROLE ', defaclrole::regrole, ' IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace, ' '),
        word, defaclacl, CASE defaclnamespace WHEN 0 THEN acldefault(replace(defaclobjtype::text, 'S', 's')::"char", defaclrole) END,
        NULL, NULL, NULL
    FROM pg_default_acl JOIN (VALUES ('r', 'TABLES'), ('S', 'SEQUENCES'), ('f', 'FUNCTIONS'), ('T', 'TYPES'), ('n', 'SCHEMAS'),
        ('L', 'LARGE OBJECTS')) words (letter, word) ON letter = defaclobjtype::text
), listed AS (
    SELECT kind, name, rel, space, sql, undo, class, id FROM objects WHERE kind <> 'table'
    UNION ALL
    SELECT 'comment', concat_ws('.', lower(split_part(target, ' ', 1)) || ' ' || name, quote_ident(attname)), rel, space,
        format('COMMENT ON %s IS %L', subject, description), format('COMMENT ON %s IS NULL', subject), class, id
    FROM objects JOIN pg_description ON (classoid, objoid) = (class, id)
    LEFT JOIN pg_attribute ON objsubid > 0 AND (attrelid, attnum) = (objoid, objsubid),
        coalesce('COLUMN ' || name || '.' || quote_ident(attname), target) subject
    WHERE target IS NOT NULL AND id >= 16384
    UNION ALL
    SELECT 'owner', lower(split_part(target, ' ', 1)) || ' ' || name, rel, space, format('ALTER %s OWNER TO %s', target, owner::regrole),
        format('ALTER %s OWNER TO CURRENT_USER', target), class, id
    FROM objects JOIN owned USING (class, id)
    WHERE pg_get_userbyid(owner) NOT IN (coalesce($user, current_user), 'pg_database_owner') AND owner IS NOT NULL
        AND target IS NOT NULL
    UNION ALL
    SELECT CASE prefix WHEN '' THEN 'grant' ELSE 'default privileges' END,
        concat(lower(split_part(target, ' ', 1)), ' ', name, CASE WHEN is_given THEN ' to ' ELSE ' from ' END, who, option), rel, space,
        CASE WHEN is_given THEN give ELSE take END, CASE WHEN is_given THEN take ELSE give END, class, id
    FROM grants, LATERAL (
        SELECT is_given, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS who,
            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END AS option,
            string_agg(concat(privilege_type, col), ', ' ORDER BY privilege_type) AS rights
        FROM (
            SELECT grantee, privilege_type, is_grantable, bool_or(is_given) AS is_given FROM (
                SELECT *, true AS is_given FROM aclexplode(nullif(acl, '{}')) UNION ALL SELECT *, false FROM aclexplode(usual)
            ) both_lists GROUP BY 1, 2, 3 HAVING bool_or(is_given) = bool_and(is_given)
        ) unusual GROUP BY 1, 2, 3
    ) given, concat(prefix, 'GRANT ', rights, ' ON ', target, ' TO ', who, option) give,
        concat(prefix, 'REVOKE ', rights, ' ON ', target, ' FROM ', who) take
)
SELECT kind, l.name, sql, undo, class::oid, id, coalesce(pg_partition_root(nullif(rel, 0)), rel)::oid,
    (SELECT nspname FROM pg_namespace WHERE oid = coalesce(r.relnamespace, space)), r.relname
FROM listed l LEFT JOIN pg_class r ON r.oid = coalesce(pg_partition_root(nullif(rel, 0)), rel)
ORDER BY 1, 2
