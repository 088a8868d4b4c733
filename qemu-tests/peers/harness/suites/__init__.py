"""Every row of the report, in order.

To add a row, list it in the suite that measures it. To add a way of measuring, write a module with a `Suite` and list
it here. To add a peer, give it an entry in `payloads.PAYLOADS`.
"""

from . import footprint, http, runtime, std, storage

SUITES = [runtime.SUITE, footprint.MEMORY, footprint.BOOT, http.USER, http.TAP, storage.DISK, storage.KV, std.SUITE]
ROWS = {row.name: row for suite in SUITES for row in suite.rows}
