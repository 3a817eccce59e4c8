"""`hedgerow edge ...`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

from hedgerow.cli.options import reads_tables
from hedgerow.cli.process import plain_failures
from hedgerow.cli.serve import Authority, serves, until_stopped
from hedgerow.cli.terminal import printable

if TYPE_CHECKING:
    from hedgerow.fleet.addresses import Listener
    from hedgerow.table.options import ReadOptions

edge = Typer(no_args_is_help=True, rich_markup_mode=None)


@edge.callback()
def _edge(
    context: Context,
    state: Annotated[
        Path, Option(metavar="FOLDER", envvar="HEDGEROW_EDGE_STATE", help="The site's folder.")
    ] = Path("hedgerow-edge"),
) -> None:
    """Run a site: it keeps its rows, and serves the version that the cloud gives it."""
    context.obj = state


def enrol(
    context: Context,
    url: Annotated[str, Argument(metavar="URL", help="The cloud's address.")],
    code: Annotated[str, Argument(metavar="CODE", help="From `hedgerow cloud invite`.")],
    ca: Authority = None,
    replace: Annotated[bool, Option("--replace", help="Replace the folder's earlier enrolment.")] = False,
) -> None:
    """Join a cloud."""
    from hedgerow.fleet.edge import home
    from hedgerow.fleet.link import read_authority

    name = home.enrol(context.obj, url, code.strip(), read_authority(ca), replace)
    print(f"Enrolled as {printable(name)}. Start the site with `hedgerow edge run DATA`.")


@reads_tables
@serves
def run(
    listener: Listener,
    reading: ReadOptions,
    context: Context,
    data: Annotated[
        list[Path] | None,
        Argument(
            metavar="[DATA]", help="Files or folders of labelled rows. Without any, the site only serves."
        ),
    ] = None,
    floor: Annotated[
        int, Option(metavar="N", min=1, help="The fewest rows that the site describes apart from others.")
    ] = 10,
    report_every: Annotated[
        float, Option(metavar="SECONDS", min=0.1, max=86_400, help="The period of a traffic summary.")
    ] = 60,
) -> None:
    """Answer the cloud's requests for counts, and callers' requests for predictions."""
    from hedgerow.fleet.edge.agent import running_site

    with until_stopped() as stack:
        site = running_site(context.obj, data or [], reading, listener, floor, report_every)
        name, url = stack.enter_context(site)
        print(f"Site {printable(name)} is at {url}", flush=True)


for _command in (enrol, run):
    edge.command()(plain_failures(_command))
