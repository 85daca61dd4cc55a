"""Commands that use Ray."""

from typing import Annotated

import typer

from mmt_ray import api
from mmt_ray.analysis import summary
from mmt_ray.api.comparing import SEEDS
from mmt_ray.api.resuming import run_job
from mmt_ray.cli import options as o
from mmt_ray.cli import output
from mmt_ray.cli.progress import print_status, study_progress
from mmt_ray.experiment import parse_settings


@o.app.command()
def demo(store: o.StoreUrl = None, dashboard: o.Dashboard = False, as_json: o.AsJson = False) -> None:
    """Run a small real search on bundled flight data."""
    output.note("Will a flight arrive late, given its schedule, then its aircraft, the weather and its departure?")
    with study_progress() as show:
        status = api.demo(store=store, dashboard=dashboard, on_progress=show)
    print_status(status, store, as_json)


@o.app.command()
def search(
    experiment: o.ExperimentFile,
    method: o.MethodName = None,
    budget: o.Budget = None,
    seed: o.Seed = None,
    study: o.NewName = None,
    start_from: o.StartFrom = None,
    overrides: o.Overrides = None,
    store: o.StoreUrl = None,
    artifacts: o.Artifacts = None,
    address: o.Address = None,
    dashboard: o.Dashboard = False,
    logs: o.Logs = None,
    as_json: o.AsJson = False,
) -> None:
    """Run a study, and show its winner."""
    with study_progress() as show:
        status = api.search(
            experiment, method=method, budget=budget, seed=seed, study=study, settings=parse_settings(overrides or []),
            store=store, artifacts=artifacts, address=address, dashboard=dashboard, logs=logs, on_progress=show,
            start_from=start_from,
        )  # fmt: skip
    print_status(status, store, as_json)


@o.app.command()
def auto(
    experiment: o.ExperimentFile,
    budget: o.Budget = None,
    minutes: Annotated[float | None, typer.Option(metavar="M", help="A time limit, in place of a budget.")] = None,
    seed: o.Seed = None,
    study: o.NewName = None,
    overrides: o.Overrides = None,
    store: o.StoreUrl = None,
    artifacts: o.Artifacts = None,
    address: o.Address = None,
    dashboard: o.Dashboard = False,
    as_json: o.AsJson = False,
) -> None:
    """Search several models, and blend them into the best one."""
    with study_progress() as show:
        status = api.auto(
            experiment, budget=budget, minutes=minutes, seed=seed, study=study, store=store, artifacts=artifacts,
            settings=parse_settings(overrides or []), address=address, dashboard=dashboard, on_progress=show,
        )  # fmt: skip
    print_status(status, store, as_json)


@o.app.command()
def compare(
    studies: Annotated[list[str], typer.Argument(metavar="STUDY...", help="The first is the one to beat.")],
    seeds: Annotated[int, typer.Option(metavar="N", help="Fresh seeds for each study.")] = SEEDS,
    data: o.MovedTable = None,
    store: o.StoreUrl = None,
    address: o.OtherAddress = None,
    as_json: o.AsJson = False,
) -> None:
    """Say which study's winner is better, on fresh seeds and test rows."""
    with output.stdout_guarded():
        found = api.compare(studies, seeds=seeds, data=data, store=store, address=address)
    if as_json:
        output.print_json(found)
    else:
        output.say("\n".join(map(summary.verdict, found)))
    output.note("Choosing by these verdicts uses the test rows up: the chosen study's test reward is then optimistic.")


@o.app.command()
def submit(
    experiment: o.ExperimentFile,
    address: Annotated[
        str, typer.Option(metavar="URL", help="The cluster's dashboard, such as http://127.0.0.1:8265.")
    ],
    method: o.MethodName = None,
    budget: o.Budget = None,
    seed: o.Seed = None,
    study: o.NewName = None,
    start_from: o.StartFrom = None,
    overrides: o.Overrides = None,
    store: o.StoreUrl = None,
    artifacts: o.Artifacts = None,
    as_json: o.AsJson = False,
) -> None:
    """Run a study as a Ray job that outlives the terminal."""
    with output.stdout_guarded():
        status = api.submit(
            experiment, address=address, method=method, budget=budget, seed=seed, study=study,
            settings=parse_settings(overrides or []), store=store, artifacts=artifacts, start_from=start_from,
        )  # fmt: skip
    print_status(status, store, as_json)


@o.app.command()
def resume(
    study: o.StudyName,
    budget: o.Budget = None,
    data: o.MovedTable = None,
    store: o.StoreUrl = None,
    address: o.OtherAddress = None,
    detach: Annotated[bool, typer.Option("--detach", help="Do not wait for a job to end.")] = False,
    dashboard: o.Dashboard = False,
    logs: o.Logs = None,
    as_json: o.AsJson = False,
) -> None:
    """Continue a study, or extend it to a larger budget."""
    with study_progress() as show:
        status = api.resume(
            study, budget=budget, data=data, store=store, address=address, detach=detach, dashboard=dashboard,
            logs=logs, on_progress=show,
        )  # fmt: skip
    print_status(status, store, as_json)


@o.app.command(hidden=True)
def job(study: o.StudyName, job: Annotated[str, typer.Option()], store: o.StoreUrl = None) -> None:
    """What `submit` runs on the cluster."""
    with study_progress() as show:
        status = run_job(study, job, store=store, on_progress=show)
    print_status(status, store, as_json=False)


@o.app.command()
def doctor(
    address: o.Address = None,
    store: o.StoreUrl = None,
    artifacts: o.Artifacts = None,
    smoke: Annotated[bool, typer.Option("--smoke", help="Also train briefly on every card.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Check nodes, cards, versions, the store and its storage."""
    with output.stdout_guarded():
        findings = api.doctor(address=address, store=store, artifacts=artifacts, smoke=smoke)
    if as_json:
        output.print_json(findings)
    else:
        rows = [(f.node, f.check, "ok" if f.ok else "FAILED", f.detail) for f in findings]
        output.print_table(["node", "check", "result", "detail"], rows)
    raise typer.Exit(0 if all(finding.ok for finding in findings) else 1)
