"""The formats that a report can be asked for in."""

from fastapi import Response

from greenroom.api.reports.junit import as_junit
from greenroom.api.reports.markdown import as_markdown
from greenroom.api.reports.text import as_plain_text
from greenroom.core.concurrency import offload
from greenroom.operations.releases.reports import RunReport

_WRITERS = {
    "junit": (as_junit, "application/xml"),
    "text": (as_plain_text, "text/plain"),
    "markdown": (as_markdown, "text/markdown"),
}


async def written_as(name: str, report: RunReport, status: int = 200) -> Response:
    write, media_type = _WRITERS[name]
    return Response(await offload(100 * len(report.tests), lambda: write(report)), status, media_type=media_type)
