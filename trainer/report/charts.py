"""The report's figures, as inline SVG whose text stays text."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from schemas.format.outcomes import output_names
from trainer.config import Config
from trainer.heads.metrics import Scores
from trainer.layers.network import Network
from trainer.training.loop import State

CURVE_POINTS = 300
COLOURS = {"train": "#9aa5b1", "valid": "#2563eb", "test": "#ea580c", "parent": "#059669"}
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "beamctr",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@matplotlib.rc_context(STYLE)
def curves(state: State, scores: dict[str, Scores]) -> str:
    """The learning curve, and each split's ROC, precision-recall and calibration curves."""
    figure = Figure(figsize=(12, 3))
    figure.subplots_adjust(left=0.055, right=0.99, bottom=0.15, top=0.9, wspace=0.3)
    learning, roc, precision, calibration = axes = figure.subplots(1, 4)
    learning.set(title="Learning curve", xlabel="step", ylabel="log loss")
    roc.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")
    precision.set(title="Precision-recall", xlabel="recall", ylabel="precision")
    calibration.set(title="Calibration", xlabel="mean prediction", ylabel="click rate")

    def draw(plot: Any, name: str, lines: Any, style: str = "-") -> None:
        x, y = lines
        shown = np.unique(np.linspace(0, len(x) - 1, CURVE_POINTS).astype(int))
        plot.plot(x[shown], y[shown], style, color=COLOURS[name], label=name, markersize=4)

    if state.losses:
        draw(learning, "train", np.transpose(state.losses))
    if points := [(one["step"], one["logloss"]) for one in state.validations]:
        draw(learning, "valid", np.transpose(points), "o-")
    for name, split in scores.items():
        draw(roc, name, split.roc())
        draw(precision, name, split.precision_recall()[::-1])
        bins = [(one["mean_prediction"], one["mean_label"]) for one in split.calibration()]
        draw(calibration, name, np.transpose(bins), "o-")
    for plot in roc, calibration:
        plot.axline((0, 0), slope=1, color=COLOURS["train"], linestyle=":")
    for plot in axes:
        if plot.get_legend_handles_labels()[0]:
            plot.legend()
        else:
            plot.text(0.5, 0.5, "nothing to show", ha="center", transform=plot.transAxes)
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def diagram(network: Network, config: Config) -> str:
    """The path from a row to its probability."""
    figure = Figure(figsize=(12, 1.9))
    plot = figure.add_axes((0, 0, 1, 1), xlim=(0, 12), ylim=(0, 2))
    plot.set_axis_off()
    deep, wide = network.sides["embeddings"], network.sides["wide"]
    layout, model = network.layout, network.dense.towers[0].models[0]
    kernels = [v.shape[1] for v in model.trainable_variables if len(v.shape) == 2]
    widths = "-".join(map(str, kernels[:8])) + "..." * (len(kernels) > 8)

    def box(x: float, y: float, text: str, *sources: Any, colour: str = "#eef2f7") -> Any:
        frame = {"boxstyle": "round,pad=0.6", "facecolor": colour, "edgecolor": COLOURS["train"]}
        label = plot.text(x, y, text, ha="center", va="center", bbox=frame)
        for source in sources:
            arrow = {"arrowstyle": "->", "color": "#52606d", "shrinkA": 8, "shrinkB": 8}
            plot.annotate("", (0, 0.5), (1, 0.5), label, source, arrowprops=arrow)
        return label

    raw = box(0.8, 1, f"raw row\n{len(layout.schema.input_columns)} columns")
    sizes = f"{len(layout.fields)} fields, {len(layout.numbers)} numbers"
    encoded, branches = box(3, 1, f"tf.Transform\n{sizes}", raw), []
    if any(deep):
        text = f"embeddings: {len(deep.fields)} x {config.dimension}\nnumbers: {len(deep.numbers)}"
        branches.append(box(5.9, 1.5 if any(wide) else 1, text, encoded))
    if any(wide):
        text = f"wide weights: {len(wide.fields)} fields\nnumbers: {len(wide.numbers)}"
        branches.append(box(5.9, 0.5 if any(deep) else 1, text, encoded))
    copies = f" x {config.ensemble}" * (config.ensemble > 1)
    title = type(model).__name__ + copies + (f"\nlayers {widths}" if kernels else "")
    box(
        11.2,
        1,
        "\n".join(output_names(layout.schema.labels)[:6]),
        box(8.8, 1, title, *branches, colour="#dbeafe"),
    )
    return _svg(figure)


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return text.getvalue()[text.getvalue().index("<svg") :]
