"""Finds a schema's side tables, and which of its columns each of them has."""

from pipeline.columns.wanted import Wanted
from pipeline.inputs import sources
from pipeline.inputs.sources import Source
from pipeline.read import deciding
from schemas.errors import UserError
from schemas.format.manifest import LeftOut
from schemas.schema import Schema
from schemas.tables import Join


def files_of(join: Join) -> list[Source]:
    try:
        return sources.find({None: [join.table]})[0]
    except UserError as error:
        raise UserError(f"join: {error}") from None


def apart(files: list[Source], schema: Schema) -> tuple[list[Source], list[LeftOut]]:
    """The log's own files, and the side tables that lie among them."""
    paths = dict.fromkeys(source.file.path for source in files)
    joined = dict.fromkeys(filter(schema.joins_with, paths))
    own = [source for source in files if source.file.path not in joined]
    if all(source.split for source in own):
        raise UserError("the input has no files but the schema's side tables")
    return own, [LeftOut(name=path, reason="is a side table") for path in joined]


def resolved(schema: Schema, tables: list[list[Source]], log: list[Source]) -> Schema:
    """The schema with what each table `provides`: the columns that it has, and the log lacks."""
    if all(join.provides for join in schema.join):
        return _checked(schema)
    own = {*schema.role_columns, schema.key}
    own |= {c.name for past in schema.pasts if past.times for c in past.read}
    found = []
    for join, files in zip(schema.join, tables, strict=True):
        own |= set(join.by)  # A later table cannot give what this join needs.
        sought = [n for n in schema.input_columns if n not in own | set(join.by.values())]
        wanted = Wanted.of_table(schema, join, sought=tuple(sought))
        found.append(join.provides or _present(sought, wanted, files, join.table))
    widest = schema.with_joins([{"provides": names} for names in found])
    logged = _present(widest.added_columns, Wanted(widest, training=True), log)
    return _checked(
        schema.with_joins(
            [
                {"provides": join.provides or tuple(n for n in names if n not in logged)}
                for join, names in zip(schema.join, found, strict=True)
            ]
        )
    )


def _present(
    names: list[str], wanted: Wanted, files: list[Source], table: str | None = None
) -> tuple[str, ...]:
    for sample in deciding.samples(wanted, files, None):
        return tuple(name for name in names if name in sample.column_names)
    if table:
        raise UserError(f"the side table {table} has no rows")
    return ()


def _checked(schema: Schema) -> Schema:
    known = schema.with_joins([{"provides": ()} for _ in schema.join]).input_columns
    givers: dict[str, str] = {}
    for at, join in enumerate(schema.join):
        if not join.provides:
            raise UserError(f"{join.table} has none of the schema's columns that the log lacks")
        keys = {name for one in schema.join[: at + 1] for name in one.by}
        for name in join.provides:
            if name not in known or name in {*keys, *schema.role_columns}:
                raise UserError(f"join: {join.table} cannot provide {name!r}, which is no feature")
            if name in givers:
                raise UserError(
                    f"both {givers[name]} and {join.table} have the column {name!r}; "
                    "list each table's columns under `provides`"
                )
            givers[name] = join.table
    return schema
