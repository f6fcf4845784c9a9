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
from trainer.heads.results import Results
from trainer.layers.network import Network
from trainer.report import charts, metric_rows, model_size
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
    labels = manifest.log_schema.labels
    drawn = [name for name, label in labels.items() if label.binary] or list(labels)[:1]
    curves = {
        name: charts.curves(
            state, {split: one[name] for split, one in ranked.items() if name in one}
        )
        for name in drawn
    }
    metrics = {name: one for name in scores if (one := getattr(run, name))}
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        run=run,
        manifest=manifest,
        splits=splits,
        metrics=metric_rows.cells("split", metrics) if metrics else [],
        search=metric_rows.search(run) if run.search else [],
        notes=[*metric_rows.notes(metrics), *manifest.notes],
        curves=curves,
        diagram=charts.diagram(network, config),
        parts=model_size.parts(network, config),
        importance=sorted(importance.items(), key=lambda entry: -entry[1]),
        largest=max([*importance.values(), 1e-9]),
        sampled=f"{sampled:,} {measured_on}",
        sizes=sizes,
        config=yaml.safe_dump(config.to_dict(), sort_keys=False, default_flow_style=None),
    )
