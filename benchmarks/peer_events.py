"""The features of `logs.EVENTS` in other tools: python -m benchmarks.peer_events PEER IN OUT

PEER is polars or duckdb. Each gives an id to the tokens seen ten times, and writes the logarithms
of the counts and rates, and each history as lists. Neither splits, shuffles, scales nor buckets,
and both may use all the memory.
"""

import os
import sys
from typing import Any

DAY, WINDOW, LENGTH, SMOOTHING = 86_400, 7, 50, 10
TOKENS = ["user", "item", "category"]
KEYS = [["user"], ["item"], ["user", "category"]]


def with_polars(folder: str, output: str) -> None:
    import polars as pl

    items = pl.scan_csv(f"{folder}/items.csv", schema_overrides={"category": pl.Categorical})
    rows = (
        pl.scan_csv(f"{folder}/log.csv")
        .join(items, on="item", how="left")
        .with_columns(day=(pl.col("time") // DAY).cast(pl.Int32))
        .collect()
    )
    prior = rows["clicked"].mean()
    for name in TOKENS:
        known = rows.group_by(name).len().filter(pl.col("len") >= 10).select(name)
        rows = rows.join(known.with_row_index(f"{name}_id", 1), on=name, how="left")
    rows = rows.with_columns(pl.col(f"{name}_id").fill_null(0) for name in TOKENS)

    def by_day(key: list[str]) -> Any:
        """For each key and day: its first row, the first in the window, and the sums before it."""
        days = rows.group_by(*key, "day").agg(n=pl.len(), k=pl.col("clicked").sum())
        days = days.sort(*key, "day").with_row_index("at")
        begins = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()))
        moment = begins.cum_sum().cast(pl.Int64) * 100_000 + pl.col("day")
        return days.with_columns(
            pl.col("n", "k").cum_sum() - pl.col("n", "k"),
            all=pl.when(begins).then("at").forward_fill(),
            week=moment.search_sorted(moment - WINDOW),
        )

    joined, clicks = rows.lazy(), rows.filter(pl.col("clicked") == 1).sort("user", "time")
    for key in KEYS:
        columns = {}
        for window in "week", "all":
            n, k = (pl.col(one) - pl.col(one).gather(pl.col(window)) for one in "nk")
            rate = (k + SMOOTHING * prior) / (n + SMOOTHING)
            for measure, value in {"count": n, "rate": rate}.items():
                columns["_".join([*key, measure, window])] = value.log1p().cast(pl.Float32)
        if key == ["user"]:  # The clicks are in this order too, so `k` is a place among them.
            first = pl.max_horizontal(pl.col("k").gather(pl.col("all")), pl.col("k") - LENGTH)
            columns |= {"first": first, "last": pl.col("k")}
        found = by_day(key).select(*key, "day", **columns)
        joined = joined.join(found.lazy(), on=[*key, "day"], how="left")

    def of_clicks(name: str) -> Any:
        places = pl.int_ranges(pl.col("last") - 1, pl.col("first") - 1, -1, dtype=pl.Int32)
        return places.list.eval(
            pl.element().map_batches(clicks[name].gather, clicks[name].dtype, is_elementwise=True)
        )

    ages = (pl.col("time") - of_clicks("time")).cast(pl.List(pl.Int32))
    joined = joined.with_columns(pl.col("price").log1p(), history=of_clicks("item_id"), ages=ages)
    joined.drop(*TOKENS, "day", "first", "last").sink_parquet(output, compression="uncompressed")


def with_duckdb(folder: str, output: str) -> None:
    import duckdb

    sql = duckdb.connect(config={"preserve_insertion_order": False}).execute
    sql(
        f"""create table events as select *, time // {DAY} as day
        from read_csv(?) as log left join read_csv(?) as items using (item)""",
        [f"{folder}/log.csv", f"{folder}/items.csv"],
    )
    (prior,) = sql("select avg(clicked) from events").fetchall()[0]
    joins, columns = [], ["clicked", "ln(1 + price)::float as price"]
    for name in TOKENS:
        sql(f"""create table {name}_ids as select "{name}", row_number() over ()::int as {name}_id
            from events group by 1 having count(*) >= 10""")
        joins.append(f'left join {name}_ids using ("{name}")')
        columns.append(f"coalesce({name}_id, 0) as {name}_id")
    for key in KEYS:
        table, names, found = "_".join(key), ", ".join(f'"{name}"' for name in key), []
        for window, start in {"week": WINDOW, "all": "unbounded"}.items():
            frame = (
                f"partition by {names} order by day range between {start} preceding and 1 preceding"
            )
            n, k = (f"coalesce(sum({one}) over ({frame}), 0)" for one in "nk")
            rate = f"({k} + {SMOOTHING * prior}) / ({n} + {SMOOTHING})"
            for measure, value in {"count": n, "rate": rate}.items():
                found.append(f"ln(1 + {value})::float as {table}_{measure}_{window}")
                columns.append(f"{table}_{measure}_{window}")
        sql(f"""create table {table}_counts as select {names}, day, {", ".join(found)}
            from (select {names}, day, count(*) as n, sum(clicked)::bigint as k
                from events group by all)""")
        joins.append(f"left join {table}_counts using ({names}, day)")
    sql(f"""create table histories as
        select "user", day as seen, list(coalesce(item_id, 0)) over newest as history,
            list(time) over newest as times
        from events left join item_ids using (item) where clicked = 1
        window newest as (partition by "user" order by time desc
            rows between current row and {LENGTH - 1} following)
        qualify lag(day) over (partition by "user" order by time desc) is distinct from day""")
    sql(
        f"""copy (select time, {", ".join(columns)}, history,
            [(time - t)::int for t in times] as ages
        from events {" ".join(joins)}
        asof left join histories on events."user" = histories."user" and day > seen)
        to ? (format parquet, compression uncompressed)""",
        [output],
    )


if __name__ == "__main__":
    peer, source, target = sys.argv[1:]
    os.makedirs(target, exist_ok=True)
    {"polars": with_polars, "duckdb": with_duckdb}[peer](source, f"{target}/rows.parquet")
