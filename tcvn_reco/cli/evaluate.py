"""`tcvn evaluate`: how well models do, or how samples differ, as a report."""

from __future__ import annotations

import glob
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import click

from tcvn_reco.cli._studies import print_table, progress_bar, report_options
from tcvn_reco.errors import InputError
from tcvn_reco.startup import tune_process

_NEXT_KEY = re.compile(r",(?=\s*[\w.]+\s*=(?!=))")
_ONLY_AGAINST_TRUTH = ("background_rates", "against", "replicas")


def _repeatable(*names: str, metavar: str, help: str, **more: Any) -> Any:
    return click.option(*names, multiple=True, metavar=metavar, help=f"{help} Repeatable.", **more)


@click.command("evaluate")
@click.argument("files", nargs=-1)
@_repeatable(
    "--model",
    "models",
    metavar="[NAME:]MODEL",
    help="Score with this model file, TorchScript file, or demo.",
)
@click.option(
    "--preset",
    metavar="NAME",
    help="For TorchScript not from tcvn export: the preset whose maps and classes it has.",
)
@_repeatable(
    "--label",
    "labels",
    metavar="LABEL",
    help="Use this module's stored scores; without --model, all are used.",
)
@_repeatable(
    "--scores",
    metavar="NAME:CLASS=EXPR,...",
    help="Another classifier's scores. A number goes by its output's name.",
)
@_repeatable(
    "--sample",
    "samples",
    metavar="NAME:FILES",
    help="Compare named samples with the first, in place of FILES; * and ? match names.",
)
@_repeatable("--weight", metavar="[SAMPLE:]EXPR", help="A factor of each slice's weight.")
@_repeatable("--cut", "cuts", metavar="EXPR", help="Keep only the slices or prongs that pass.")
@click.option("--pot", type=float, metavar="X", help="Scale to this exposure, from the files' own.")
@_repeatable(
    "--background-rate",
    "background_rates",
    type=float,
    metavar="RATE",
    help="Give the cuts that pass this share of background; 0.01 and 0.001.",
)
@_repeatable("--against", metavar="EXPR", help="Draw efficiency and purity against this.")
@click.option(
    "--min-score",
    type=float,
    metavar="X",
    help="In those pictures and in samples' yields, select by this score, not the likeliest class.",
)
@click.option("--replicas", type=click.IntRange(0, 100_000), help="Of the bootstrap; 200.")
@report_options
def command(
    files: Sequence[str],
    samples: Sequence[str],
    output: str,
    pdf: bool,
    seed: int,
    **options: Any,
) -> None:
    """Compare scores with the truth, or samples with each other, and write a report."""
    if bool(files) == bool(samples):
        raise click.UsageError("give either FILES, or two or more of --sample NAME:FILES")
    truthful = {
        name: v for name in _ONLY_AGAINST_TRUTH if (v := options.pop(name)) not in ((), None)
    }
    if samples and truthful:
        raise click.UsageError(
            "--background-rate, --against and --replicas do not go with --sample"
        )

    tune_process()
    from tcvn_reco.analysis.inputs import Inputs
    from tcvn_reco.analysis.report import PAGE, writing_report

    reading = {n: options.pop(n) for n in ("limit", "description", "event_truth", "prong_truth")}
    inputs = {
        name: Inputs(paths, **reading)
        for name, paths in (_samples(samples) or {"": list(files)}).items()
    }
    options |= {"models": _named(options["models"]), "scores": _scores(options["scores"])}
    title, total = "Samples" if samples else "Evaluation", sum(map(len, inputs.values()))
    with writing_report(output, "evaluate", title, pdf, options["threads"]) as report:
        if samples:
            from tcvn_reco.analysis.evaluation import samples_page
            from tcvn_reco.analysis.evaluation.samples import compare

            options["weight"] = _weights(options["weight"], inputs)
            with progress_bar(total) as progress:
                comparison = compare(inputs, **options, progress=progress)
            samples_page.fill_report(report, comparison)
            tables = samples_page.terminal_tables(comparison)
            lines = [samples_page.selection_text(comparison), *comparison.notes()]
        else:
            from tcvn_reco.analysis.evaluation import evaluate, page

            with progress_bar(total) as progress:
                result = evaluate(inputs[""], **options, **truthful, seed=seed, progress=progress)
            page.fill_report(report, result)
            tables, lines = (
                page.terminal_tables(result),
                [page.sample_text(result), *result.notes()],
            )
    for table in tables:
        print_table(*table)
    click.echo("\n".join([*lines, f"Wrote {Path(output, PAGE)}"]))


def _named(models: Sequence[str]) -> dict[str, str]:
    from tcvn_reco.analysis.evaluation.scorers import model_names

    pairs = [
        model.split(":", 1) if ":" in model and not Path(model).exists() else ["", model]
        for model in models
    ]
    implied = iter(model_names([path for name, path in pairs if not name]))
    named = {name or next(implied): path for name, path in pairs}
    if len(named) < len(pairs):
        raise InputError("two models have the same name; write --model NAME:MODEL")
    return named


def _scores(options: Sequence[str]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for option in options:
        name, _, pairs = map(str.strip, option.partition(":"))
        for pair in _NEXT_KEY.split(pairs):
            key, _, expression = map(str.strip, pair.partition("="))
            if not (name and key and expression):
                raise click.UsageError(f"--scores expects NAME:CLASS=EXPR,..., got {option}")
            if key in found.setdefault(name, {}):
                raise click.UsageError(f"--scores gives {key} twice for {name}")
            found[name][key] = expression
    return found


def _samples(options: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for option in options:
        name, _, pattern = option.partition(":")
        if not (name and pattern) or pattern.startswith("//"):
            raise click.UsageError(f"--sample expects NAME:FILES, got {option}")
        # The shell expands nothing behind NAME:.
        pattern = pattern if "://" in pattern else str(Path(pattern).expanduser())
        matches = [] if Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
        found.setdefault(name, []).extend(matches or [pattern])
    return found


def _weights(options: Sequence[str], samples: Collection[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {name: [] for name in samples}
    for option in options:
        name, colon, rest = option.partition(":")
        for_one = colon and not rest.startswith(":") and (name in samples or name.isidentifier())
        for sample in [name] if for_one else samples:
            found.setdefault(sample, []).append(rest if for_one else option)
    return found
