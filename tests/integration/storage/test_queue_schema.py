"""The migrated job queue schema, compared with that of the installed procrastinate."""

from importlib.resources import files

import asyncpg

SCHEMA_OBJECTS_QUERY = """
    SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'public'::regnamespace
    UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
    UNION SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
    UNION SELECT concat_ws(' ', conrelid::regclass, pg_get_constraintdef(oid))
          FROM pg_constraint WHERE connamespace = 'public'::regnamespace
    UNION SELECT concat_ws(' ', table_name, column_name, udt_name, character_maximum_length, is_nullable, column_default)
          FROM information_schema.columns WHERE table_schema = 'public'
    UNION SELECT concat_ws(' ', udt_name, ordinal_position, attribute_name, attribute_udt_name)
          FROM information_schema.attributes WHERE udt_schema = 'public'
    UNION SELECT concat_ws(' ', enumtypid::regtype, enumlabel) FROM pg_enum"""


async def test_migrations_create_every_object_in_the_library_schema(unstarted_harness, postgres):
    connection = await asyncpg.connect(await postgres.create(template="template0"))
    unstarted_harness.push_async_callback(connection.close)
    await connection.execute(files("procrastinate").joinpath("sql/schema.sql").read_text(encoding="utf-8"))
    expected, actual = (
        {" ".join(definition.split()) for (definition,) in rows}
        for rows in (
            await connection.fetch(SCHEMA_OBJECTS_QUERY),
            await unstarted_harness.execute_sql(SCHEMA_OBJECTS_QUERY),
        )
    )
    assert expected and expected - actual == set()


async def test_superseded_defer_functions_are_dropped(unstarted_harness):
    rows = await unstarted_harness.execute_sql(
        "SELECT proname FROM pg_proc WHERE proname LIKE 'procrastinate_defer_%'"
    )
    function_names = {name for (name,) in rows}
    assert "procrastinate_defer_jobs_v2" in function_names
    assert not function_names & {"procrastinate_defer_jobs_v1", "procrastinate_defer_periodic_job_v2"}
