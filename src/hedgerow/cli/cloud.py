"""`hedgerow cloud ...`."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Context, Option, Typer

from hedgerow.cli import fleet_tables
from hedgerow.cli.options import (
    AsJson,
    Drop,
    Labels,
    Seed,
    Target,
    Trees,
    check_model_destination,
    labels_column,
)
from hedgerow.cli.process import plain_failures
from hedgerow.cli.serve import Authority, Certificate, Host, Key, Port, until_stopped
from hedgerow.cli.summary import print_json
from hedgerow.cli.terminal import counted, printable, progress_bar
from hedgerow.errors import HedgerowError

if TYPE_CHECKING:
    from hedgerow.fleet.cloud.admin import Admin

cloud = Typer(no_args_is_help=True, rich_markup_mode=None)

Site = Annotated[str, Argument(metavar="SITE", help="The site's name.")]
Sites = Annotated[list[str] | None, Option("--site", metavar="SITE", help="One of the sites. Repeatable.")]
Version = Annotated[str, Argument(metavar="VERSION", help="A version's number, or `latest`.")]
Holdout = Annotated[
    float, Option(metavar="SHARE", min=0, max=0.5, help="The share of rows that each site keeps for scoring.")
]
Patience = Annotated[float, Option(metavar="SECONDS", min=0, help="How long to wait for a silent site.")]
Wait = Annotated[float, Option(metavar="SECONDS", min=0, help="How long to wait for the sites. 0: do not.")]


@cloud.callback()
def _cloud(
    context: Context,
    state: Annotated[
        Path, Option(metavar="FOLDER", envvar="HEDGEROW_CLOUD_STATE", help="The cloud's folder.")
    ] = Path("hedgerow-cloud"),
    url: Annotated[
        str | None, Option("--url", metavar="URL", envvar="HEDGEROW_CLOUD_URL", help="The cloud's address.")
    ] = None,
    token_file: Annotated[
        Path | None, Option(metavar="FILE", envvar="HEDGEROW_CLOUD_TOKEN_FILE", help="The admin's token.")
    ] = None,
    ca: Authority = None,
) -> None:
    """Train across sites and roll models out to them. These options come before the command."""
    context.obj = state, url, token_file, ca


@contextmanager
def _admin(context: Context) -> Iterator[Admin]:
    from hedgerow.fleet.cloud.admin import Admin

    admin = Admin(*context.obj)
    with closing(admin.link):
        yield admin


def run(
    context: Context,
    host: Host = "127.0.0.1",
    port: Port = 8700,
    certificate: Certificate = None,
    key: Key = None,
) -> None:
    """Run the cloud."""
    from hedgerow.fleet.addresses import Listener
    from hedgerow.fleet.cloud.app import running_cloud

    with until_stopped() as stack:
        url = stack.enter_context(running_cloud(context.obj[0], Listener(host, port, certificate, key)))
        print(f"The cloud of {printable(context.obj[0])} is at {url}", flush=True)


def demo(
    stay: Annotated[bool, Option("--stay", help="Keep them running afterwards, until Ctrl-C.")] = False,
) -> None:
    """Start a cloud and three sites on this machine, train on generated rows, roll out and predict."""
    from hedgerow.fleet.demo import demonstration

    with until_stopped(waits=stay) as stack:
        for line in demonstration(stack, stay):
            print(line, flush=True)


def page(context: Context) -> None:
    """Print a link to the web page. It holds the admin's token."""
    with _admin(context) as admin:
        print(admin.page_link)


def invite(context: Context, site: Site, as_json: AsJson = False) -> None:
    """Make the code with which a site enrols."""
    with _admin(context) as admin:
        invitation = admin.invite(site)
    if as_json:
        return print_json(invitation)
    print(f"At {printable(site)}, run this once, within {invitation['days']} days:")
    print(f"  hedgerow edge enrol {admin.link.url} {invitation['code']}")


def revoke(context: Context, site: Site) -> None:
    """Refuse a site's token from now on."""
    with _admin(context) as admin:
        admin.revoke(site)
    print(f"Revoked {printable(site)}. It keeps serving the model that it has until it is stopped.")


def sites(context: Context, as_json: AsJson = False) -> None:
    """List the sites."""
    _list(context, "sites", as_json)


def jobs(context: Context, as_json: AsJson = False) -> None:
    """List the latest jobs."""
    _list(context, "jobs", as_json)


def versions(context: Context, as_json: AsJson = False) -> None:
    """List the versions, with their scores on rows that sites held out."""
    _list(context, "versions", as_json)


def _list(context: Context, things: str, as_json: bool) -> None:
    with _admin(context) as admin:
        status = admin.status()
    if as_json:
        print_json({things: status[things]})
    elif status[things]:
        fleet_tables.PRINTERS[things](status)
    else:
        print(f"There are no {things} yet.")


def train(
    context: Context,
    target: Target,
    site: Sites = None,
    method: Annotated[Literal["forest", "tree"], Option(help="The kind of model.")] = "forest",
    trees: Trees = None,
    min_rows: Annotated[int | None, Option(metavar="N", min=2, help="Split no node of fewer rows.")] = None,
    max_depth: Annotated[int | None, Option(metavar="N", min=1, help="The most levels of a tree.")] = None,
    seed: Seed = 0,
    drop: Drop = None,
    holdout: Holdout = 0.2,
    min_kappa: Annotated[
        float | None, Option(metavar="KAPPA", help="Exit with status 1 if the version scores less.")
    ] = None,
    patience: Patience = 120,
    as_json: AsJson = False,
) -> None:
    """Train a new version over the sites named, or over all that have a table, and wait for it."""
    if trees and method == "tree":
        raise BadParameter("it does not apply to --method tree.", param_hint="--trees")
    if min_kappa is not None and not holdout:
        raise BadParameter("with --holdout 0 there is no score.", param_hint="--min-kappa")
    growth = {"method": method, "trees": trees, "min_rows": min_rows, "max_depth": max_depth, "seed": seed}
    version = _run_job(
        context, as_json, target=target, sites=site, drop=drop, holdout=holdout, patience=patience, **growth
    )
    kappa = (version["scores"] or {}).get("kappa")
    if min_kappa is not None and (kappa is None or kappa < min_kappa):
        raise HedgerowError(f"Version {version['number']} does not reach a Kappa of {min_kappa:g}.")


def score(
    context: Context,
    version: Version,
    target: Labels = None,
    site: Sites = None,
    patience: Patience = 120,
    as_json: AsJson = False,
) -> None:
    """Score an uploaded version on the rows that sites hold out."""
    with _admin(context) as admin:
        found = admin.version(version)
    target = labels_column(target, found["target"], f"Version {version}")
    _run_job(context, as_json, version=found["number"], target=target, sites=site, patience=patience)


def _run_job(context: Context, as_json: bool, **recipe: Any) -> dict[str, Any]:
    with _admin(context) as admin:
        job = admin.submit(**recipe)
        if not as_json:
            print(
                f"Job {job['number']} runs over {counted(len(job['recipe']['sites']), 'site')}.", flush=True
            )
        with progress_bar("Job"):
            job = admin.finished(job)
        version = admin.version(job["version"])
    if as_json:
        print_json({"job": job, "version": version})
    else:
        fleet_tables.print_result(job, version)
    return version


def cancel(context: Context, job: Annotated[int, Argument(metavar="JOB", min=1)]) -> None:
    """Cancel a job that is queued or running."""
    with _admin(context) as admin:
        admin.cancel(job)
    print(f"Cancelled job {job}.")


def upload(
    context: Context, model_file: Annotated[Path, Argument(metavar="MODEL")], as_json: AsJson = False
) -> None:
    """Add a model that was trained elsewhere as a new version."""
    with _admin(context) as admin:
        version = admin.upload(model_file)
    if as_json:
        return print_json({"version": version})
    print(f"{printable(model_file)} is version {version['number']}.")


def download(
    context: Context, version: Version, output: Annotated[Path, Option("--output", "-o", metavar="MODEL")]
) -> None:
    """Save a version as a model file."""
    check_model_destination(output)
    with _admin(context) as admin:
        print(f"Saved version {admin.download(version, output)['number']} to {printable(output)}.")


def rollout(
    context: Context,
    version: Version,
    site: Sites = None,
    to_all: Annotated[bool, Option("--all", help="Every site, and those that enrol later.")] = False,
    wait: Wait = 60,
) -> None:
    """Have some sites, or all, serve a version."""
    if bool(site) == to_all:
        raise BadParameter("name the sites with --site, or else pass --all.")
    with _admin(context) as admin:
        change = admin.roll_out(version, site or [])
        print(
            f"Rolling version {change['version']} out to {counted(len(change['sites']), 'site')}.", flush=True
        )
        _await_sites(admin, change["sites"], wait)


def rollback(context: Context, wait: Wait = 60) -> None:
    """Undo the last roll-out."""
    with _admin(context) as admin:
        change = admin.roll_back()
        print(f"Undoing the roll-out of version {change['version']}.", flush=True)
        for name in change["kept"]:
            print(f"{printable(name)} had no version before, and keeps this one.")
        _await_sites(admin, change["sites"], wait)


def _await_sites(admin: Admin, versions: dict[str, int], seconds: float) -> None:
    if not seconds:
        return
    started = time.monotonic()
    behind = {site["name"]: site for site in admin.laggards(versions, seconds)}
    for name, number in versions.items():
        if name not in behind:
            print(f"{printable(name)} serves version {number}.")
    if behind:
        reasons = " ".join(
            f"{name!r}: {site['problem'] or 'It is ' + site['state'] + '.'}" for name, site in behind.items()
        )
        raise HedgerowError(
            f"After {time.monotonic() - started:.0f} s, some sites have not switched. They will when they "
            f"can. {reasons}"
        )


for _command in (
    *(run, demo, page, invite, sites, revoke, train, jobs, cancel),
    *(versions, upload, score, download, rollout, rollback),
):
    cloud.command()(plain_failures(_command))
