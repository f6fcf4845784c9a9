"""report.html: one self-contained page about a run."""

from collections.abc import Callable
from importlib import resources

import jinja2
import tensorflow as tf
import yaml

from schemas.format.manifest import SPLITS
from schemas.format.run import Run
from trainer.config import Config
from trainer.data import Batch, Data
from trainer.evaluation.parent import Parent
from trainer.heads.results import Results
from trainer.layers.network import Network
from trainer.report import charts, metric_rows, model_size, segment_metrics
from trainer.report.importance import importances
from trainer.training.loop import State


def render(
    run: Run,
    config: Config,
    data: Data,
    network: Network,
    logits: Callable[[Batch], tf.Tensor],
    state: State,
    scores: dict[str, Results | None],
    parent: Parent | None,
) -> str:
    manifest, layout = data.manifest, data.manifest.layout
    splits = [split for split in SPLITS if manifest.rows[split]]
    measured_on = "valid" if "valid" in splits else "train"
    importance, sampled = importances(logits, data, measured_on)
    sizes = {
        field.column: f"{space.buckets:,} hashed" if space.hashed else f"{size:,}"
        for field, index in zip(layout.token_fields, layout.token_spaces, strict=True)
        for space in [layout.spaces[index]]
        for size in [manifest.vocabulary_sizes[space.name]]
    }
    ranked = {split: one.ranked for split, one in scores.items() if one}
    by_importance = sorted(importance, key=lambda column: -importance[column])
    tested_on, tested = splits[-1], logits
    if parent and tested_on == "train":  # Only the parent has not seen these rows.
        ranked, tested = {"parent": parent.scores["train"].ranked}, parent.logits
    segments = segment_metrics.measure(tested, data, tested_on, by_importance)
    labels = manifest.log_schema.labels
    drawn = [name for name, label in labels.items() if label.binary] or list(labels)[:1]
    curves = {
        name: charts.curves(
            state, {split: one[name] for split, one in ranked.items() if name in one}
        )
        for name in drawn
    }
    metrics = metric_rows.splits(run)
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        run=run,
        manifest=manifest,
        splits=splits,
        metrics=metric_rows.cells("split", metrics) if metrics else [],
        search=metric_rows.search(run) if run.search else [],
        notes=[*metric_rows.notes(metrics), *manifest.notes],
        curves=curves,
        segments=metric_rows.cells("segment", segments) if len(segments) > 1 else [],
        segmented=f"the first {tested_on} rows" + ", for the parent" * (tested is not logits),
        lineage=metric_rows.lineage(run) if run.lineage else [],
        diagram=charts.diagram(network, config),
        parts=model_size.parts(network, config),
        importance=[(column, importance[column]) for column in by_importance],
        largest=max([*importance.values(), 1e-9]),
        sampled=f"{sampled:,} {measured_on}",
        sizes=sizes,
        config=yaml.safe_dump(config.to_dict(), sort_keys=False, default_flow_style=None),
    )
